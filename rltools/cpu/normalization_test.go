package cpu

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

var allStatistics = []backend.Statistics{backend.PerChannel, backend.PerSample, backend.Given}

// normCase is a normalisation with its operands as they were placed.
type normCase struct {
	backend.Normalize
	x, gamma, beta []float64
	groups         int // the means
}

func (r *rig) newNormCase(op backend.Normalize, x []float64) *normCase {
	c := &normCase{Normalize: op, groups: op.Channels}
	if op.Statistics == backend.PerSample {
		c.groups = op.Samples
	}
	c.Epsilon, c.X = 1e-5, r.place(x...)
	c.x = r.read(c.X)
	c.Gamma, c.gamma = r.uniform(op.Channels, -2, 2)
	c.Beta, c.beta = r.uniform(op.Channels, -1, 1)
	c.Mean, c.Variance = r.blank(c.groups), r.blank(c.groups)
	if op.Statistics == backend.Given {
		c.Mean, _ = r.uniform(c.groups, -1, 1)
		c.Variance, _ = r.uniform(c.groups, 0, 2)
	}
	return c
}

func (c *normCase) group(i int) int {
	if c.Statistics == backend.PerSample {
		return i / (c.Positions * c.Channels)
	}
	return i % c.Channels
}

// average returns the mean of a term over each group.
func (c *normCase) average(term func(i int) float64) func(group int) (value, magnitude float64) {
	sums, n := make(exactSums, c.groups), float64(len(c.x)/c.groups)
	for i := range c.x {
		sums.add(c.group(i), term(i))
	}
	return func(group int) (float64, float64) {
		sum, magnitude := sums.at(group)
		return sum / n, magnitude / n
	}
}

func (r *rig) checkStatistics(c *normCase, ulps float64) {
	r.expect(c.Normalize, c.Mean, 4, c.average(func(i int) float64 { return c.x[i] }))
	mean := r.read(c.Mean)
	miss := c.average(func(i int) float64 { return c.x[i] - mean[c.group(i)] })
	r.expect(c.Normalize, c.Variance, ulps, c.average(func(i int) float64 {
		rest, _ := miss(c.group(i))
		difference := c.x[i] - mean[c.group(i)] - rest
		return difference * difference
	}))
}

// standardized returns x̂ and 1/σ for each element, from the statistics that the device holds.
func (r *rig) standardized(c *normCase) (standard, precision []float64) {
	mean, variance := r.read(c.Mean), r.read(c.Variance)
	standard, precision = make([]float64, len(c.x)), make([]float64, len(c.x))
	for i, x := range c.x {
		precision[i] = 1 / math.Sqrt(variance[c.group(i)]+c.Epsilon)
		standard[i] = (x - mean[c.group(i)]) * precision[i]
	}
	return standard, precision
}

// checkNormalize returns what the backward pass takes as Saved.
func (r *rig) checkNormalize(c *normCase) backend.Buffer {
	y, pre, want := r.blank(len(c.x)), r.blank(len(c.x)), r.blank(len(c.x))
	r.Normalize(c.Normalize, y, pre)
	if c.Statistics != backend.Given {
		r.checkStatistics(c, 16)
	}
	standard, _ := r.standardized(c)
	r.expect(c.Normalize, pre, 4, func(i int) (float64, float64) {
		return dot(c.beta[i%c.Channels], 1, func(int) float64 { return c.gamma[i%c.Channels] * standard[i] })
	})
	r.Activate(c.Activation, want, pre)
	r.expectExactly(c.Normalize, y, r.read(want)...)
	inPlace := c.Normalize
	inPlace.X = r.place(c.x...)
	r.Normalize(inPlace, inPlace.X, backend.Buffer{})
	r.expectExactly(inPlace, inPlace.X, r.read(want)...)
	switch {
	case c.Activation == rltools.Identity:
		return backend.Buffer{}
	case backend.NeedsInput(c.Activation):
		return pre
	default:
		return y
	}
}

// checkNormalizeBackward takes sets of results: bits 0, 1 and 2 ask for DX, DGamma and DBeta.
func (r *rig) checkNormalizeBackward(c *normCase, saved backend.Buffer, variants ...int) {
	dy, _ := r.uniform(len(c.x), -0.5, 1)
	activated := r.blank(len(c.x))
	r.ActivateBackward(c.Activation, activated, dy, saved)
	g := r.read(activated)
	standard, precision := r.standardized(c)
	h := func(i int) float64 { return g[i] * c.gamma[i%c.Channels] }
	level, slope := c.average(h), c.average(func(i int) float64 { return h(i) * standard[i] })
	_, before := r.uniform(c.Channels, -1, 1)
	dGamma, dBeta := sumsFrom(c.Channels, before), sumsFrom(c.Channels, before)
	for i := range g {
		dGamma.add(i%c.Channels, g[i]*standard[i])
		dBeta.add(i%c.Channels, g[i])
	}
	for _, variant := range variants {
		op := backend.NormalizeBackward{Normalize: c.Normalize, DY: dy, Saved: saved}
		if variant&1 != 0 {
			op.DX = r.blank(len(g))
		}
		if variant&2 != 0 {
			op.DGamma = r.place(before...)
		}
		if variant&4 != 0 {
			op.DBeta = r.place(before...)
		}
		r.NormalizeBackward(op)
		r.expect(op, op.DGamma, 16, dGamma.at)
		r.expect(op, op.DBeta, 16, dBeta.at)
		r.expect(op, op.DX, 16, func(i int) (float64, float64) {
			if c.Statistics == backend.Given {
				return h(i) * precision[i], h(i) * precision[i]
			}
			a, aSize := level(c.group(i))
			b, bSize := slope(c.group(i))
			return (h(i) - a - standard[i]*b) * precision[i], (math.Abs(h(i)) + aSize + math.Abs(standard[i])*bSize) * precision[i]
		})
	}
}

func (r *rig) around(n int, centre, spread float64) []float64 {
	values := make([]float64, n)
	for i := range values {
		values[i] = centre + spread*r.random.NormFloat64()
	}
	return values
}

func TestNormalize(t *testing.T) {
	activations := []rltools.Activation{rltools.Identity, rltools.ReLU, rltools.Tanh, rltools.ReLU, rltools.SiLU}
	shapes := [][3]int{{1, 1, 1}, {1, 1, 70}, {300, 1, 2}, {2, 750, 3}, {2, 1, 2100}}
	for channels := 1; channels <= pick(34, 140); channels++ {
		shapes = append(shapes, [3]int{1 + channels%5, 1 + channels%3*(channels%4), channels})
	}
	if !testing.Short() {
		shapes = append(shapes, [3]int{3, 77, 64}, [3]int{70, 1, 130}, [3]int{3, 5, 1100}, [3]int{3, 701, 33})
	}
	eachDevice(t, func(r *rig) {
		for i, s := range shapes {
			for _, statistics := range allStatistics {
				r.each(func() {
					op := backend.Normalize{Samples: s[0], Positions: s[1], Channels: s[2], Statistics: statistics}
					op.Activation = activations[r.random.IntN(len(activations))]
					c := r.newNormCase(op, r.around(s[0]*s[1]*s[2], []float64{0, 2, -1e4}[r.random.IntN(3)], 1))
					r.checkNormalizeBackward(c, r.checkNormalize(c), 7, 1+i%6)
				})
			}
		}
	})
}

func TestNormalizeMillionsOfRows(t *testing.T) {
	if testing.Short() {
		t.Skip("too large to emulate")
	}
	level, err := DefaultLevel()
	require.NoError(t, err)
	eachDevice(t, func(r *rig) {
		if r.t.Name() != t.Name()+"/"+level.String() {
			return
		}
		for _, statistics := range allStatistics[:2] {
			c := r.newNormCase(backend.Normalize{Samples: 1, Positions: 2_000_003, Channels: 1, Statistics: statistics}, r.around(2_000_003, 1000, 0.1))
			r.checkNormalizeBackward(c, r.checkNormalize(c), 7)
			r.yard.Clear()
		}
	})
}

// The cells from which the mean is first guessed lie far from all the others.
func TestNormalizeAfterABadGuess(t *testing.T) {
	eachDevice(t, func(r *rig) {
		cells := 31*pick(200, 5000) + 1
		for _, statistics := range allStatistics[:2] {
			x := r.around(cells, 0, 1)
			for i := range x {
				if statistics == backend.PerChannel && i%(cells/31) == 0 || statistics == backend.PerSample && i < normBlock {
					x[i] += 1000
				}
			}
			r.checkNormalize(r.newNormCase(backend.Normalize{Samples: 1, Positions: cells, Channels: 1, Statistics: statistics}, x))
		}
	})
}

func TestNormalizeConstantsAndNaN(t *testing.T) {
	nan := math.NaN()
	eachDevice(t, func(r *rig) {
		for statistics, x := range [][]float64{backend.PerChannel: {1e7, 1, 1e7, nan}, backend.PerSample: {1e7, 1e7, 1, nan}} {
			op := backend.Normalize{Samples: 2, Positions: 1, Channels: 2, Statistics: backend.Statistics(statistics), Activation: rltools.ReLU}
			c, y := r.newNormCase(op, x), r.blank(4)
			r.Normalize(c.Normalize, y, backend.Buffer{})
			r.expectExactly(op, c.Mean, 1e7, nan)
			r.expectExactly(op, c.Variance, 0, nan)
			r.expect(op, y, 0, func(i int) (float64, float64) { return []float64{max(c.beta[i%2], 0), nan}[c.group(i)], 0 })
		}
	})
}
