package cuda

import (
	"math"
	"testing"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

type normalizeCase struct {
	shape                   [3]int // samples, positions, channels
	statistics              backend.Statistics
	f                       rltools.Activation
	centre                  float64 // of the input, whose spread is about 1
	noDX, noDGamma, noDBeta bool
	inPlace, withNaN        bool
}

var allStatistics = []backend.Statistics{backend.PerChannel, backend.PerSample, backend.Given}

func (c normalizeCase) run(r *rig) {
	cells, channels := c.shape[0]*c.shape[1], c.shape[2]
	n, groups := cells*channels, channels
	if c.statistics == backend.PerSample {
		groups = c.shape[0]
	}
	op := backend.Normalize{
		Samples: c.shape[0], Positions: c.shape[1], Channels: channels, Statistics: c.statistics, Activation: c.f, Epsilon: 0.01,
		Gamma: r.uniform(channels, -1, 1), Beta: r.uniform(channels, -1, 1),
		X: r.generate(n, func(i int) float64 {
			if c.withNaN && i == n/2 {
				return math.NaN()
			}
			return c.centre + r.between(-2, 2)
		}),
		Mean: r.uniform(groups, c.centre-0.5, c.centre+0.5), Variance: r.uniform(groups, 1, 2),
	}
	// The gradients are checked from statistics that both devices hold alike.
	gradients := backend.NormalizeBackward{
		Normalize: op, DY: r.uniform(n, -1, 1), Saved: r.uniform(given(c.f != rltools.Identity, n), -1, 1),
		DX:     r.allow(r.uniform(given(!c.noDX, n), 8, 9), tolerance{4, 1}),
		DGamma: r.allow(r.uniform(given(!c.noDGamma, channels), -1, 1), tolerance{4, math.Sqrt(float64(cells))}),
		DBeta:  r.allow(r.uniform(given(!c.noDBeta, channels), -1, 1), tolerance{4, math.Sqrt(float64(cells))}),
	}
	r.NormalizeBackward(gradients)

	// The mean is rounded to float32, and a small group's spread can be as little as √Epsilon.
	output := tolerance{4, 1 + c.centre/4}
	if n/groups < 16 {
		output.floor += 2
	}
	r.allow(op.Mean, tolerance{1, 1e-6})
	r.allow(op.Variance, tolerance{1, 1e-6})
	if c.inPlace {
		r.Normalize(op, r.allow(op.X, output), backend.Buffer{})
	} else {
		r.Normalize(op, r.allow(r.uniform(n, 8, 9), output), r.allow(r.blank(n), output))
	}
}

func TestNormalizeShapes(t *testing.T) {
	for _, statistics := range allStatistics {
		for i, shape := range withLarge([][3]int{
			{1, 1, 1}, {2, 1, 3}, {4200, 1, 1}, {5, 3, 4}, {3, 7, 33}, {140, 1, 128}, {3, 100, 36}, {2, 1, 1028}, {9, 229, 5}, {2, 600, 8},
		}, [3]int{32, 1024, 64}, [3]int{32, 49, 512}, [3]int{1 << 20, 1, 3}, [3]int{4096, 1, 768}) {
			c := normalizeCase{shape: shape, statistics: statistics, f: rltools.Activation(i % 2), inPlace: i%3 == 0}
			compare(t, c, exactly, c.run)
		}
	}
}

func TestNormalizeVariants(t *testing.T) {
	for _, statistics := range allStatistics {
		cases := []normalizeCase{
			{noDX: true}, {noDGamma: true}, {noDBeta: true}, {noDGamma: true, noDBeta: true}, {withNaN: true}, {inPlace: true},
		}
		eachActivation(func(f rltools.Activation) { cases = append(cases, normalizeCase{f: f}) })
		for _, c := range cases {
			c.shape, c.statistics = [3]int{3, 2, 4}, statistics
			compare(t, c, exactly, c.run)
		}
		c := normalizeCase{shape: [3]int{2, 2, 4}, statistics: statistics, f: rltools.Tanh}
		compareMisaligned(t, c, exactly, c.run)
	}
}

func TestNormalizeFarFromZero(t *testing.T) {
	for _, statistics := range allStatistics {
		for _, shape := range withLarge([][3]int{{3, 500, 8}}, [3]int{32, 1024, 64}) {
			c := normalizeCase{shape: shape, statistics: statistics, centre: 1e5}
			compare(t, c, exactly, c.run)
		}
	}
}

func TestNormalizeWithDegenerateVariances(t *testing.T) {
	for _, epsilon := range []float64{0, 1e-60} {
		compare(t, epsilon, rounded, func(r *rig) {
			r.Normalize(backend.Normalize{
				Samples: 1, Positions: 1, Channels: 3, Statistics: backend.Given, Epsilon: epsilon,
				X: r.place(1, 2, 3), Gamma: r.place(1, 1, 1), Beta: r.place(4, 5, 6), Mean: r.place(1, 0, 0), Variance: r.place(0, -1, math.Inf(1)),
			}, r.uniform(3, 8, 9), backend.Buffer{})
		})
	}
}
