package cpu

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"hyperdrone/internal/backend"
)

func (r *rig) normal(n int, seed, position uint64) []float64 {
	b := r.blank(n)
	r.Normal(b, seed, position)
	return r.read(b)
}

func TestNormalMoments(t *testing.T) {
	eachDevice(t, func(r *rig) {
		n := pick(5000, 400000)
		x, y := r.normal(n+1, 0, 0), r.normal(n, 1, 0)
		// Each mean must lie within four of its standard errors.
		check := func(what string, want, variance float64, term func(i int) float64) {
			sum, _ := dot(0, n, term)
			assert.InDelta(r.t, want, sum/float64(n), 4*math.Sqrt(variance/float64(n)), what)
		}
		check("mean", 0, 1, func(i int) float64 { return x[i] })
		check("variance", 1, 2, func(i int) float64 { return x[i] * x[i] })
		check("skew", 0, 15, func(i int) float64 { return x[i] * x[i] * x[i] })
		check("kurtosis", 3, 96, func(i int) float64 { return x[i] * x[i] * x[i] * x[i] })
		check("next position", 0, 1, func(i int) float64 { return x[i] * x[i+1] })
		check("next seed", 0, 1, func(i int) float64 { return x[i] * y[i] })
	})
}

func TestNormalDependsOnPositionAlone(t *testing.T) {
	eachDevice(t, func(r *rig) {
		const start = math.MaxUint64 - 20
		whole := r.normal(50, 7, start)
		assert.Equal(r.t, whole[13:18], r.normal(5, 7, start+13))
		assert.Equal(r.t, whole[21:], r.normal(29, 7, 0))
		assert.NotEqual(r.t, whole, r.normal(50, 8, start))
	})
}

// squashRow is the documented formula for one row [μ | ℓ].
func squashRow(x, noise []float64) (y []float64, logProb float64) {
	for j, e := range noise {
		l := math.Max(-20, math.Min(2, x[len(noise)+j]))
		y = append(y, math.Tanh(x[j]+math.Exp(l)*e))
		logProb += -e*e/2 - l - math.Log(2*math.Pi)/2 - math.Log(1-y[j]*y[j]+1e-6)
	}
	return y, logProb
}

func TestSquash(t *testing.T) {
	x := []float64{0.5, -1, 0.25, -0.5, 3, -25, -2, 0, 1.5, 1, -3, 0}
	dy, dLogProb := []float64{1, -2, 0.5, 3, 1, -1}, []float64{0.5, -2}
	eachDevice(t, func(r *rig) {
		for variant := range 4 {
			op, noise := backend.Squash{Rows: 2, Units: 3, X: r.place(x...)}, make([]float64, 6)
			if variant&1 != 0 {
				op.Noise, noise = r.uniform(6, -0.3, 0.3)
			}
			var logProb, dLog backend.Buffer
			weights := make([]float64, 2)
			if variant&2 != 0 {
				logProb, dLog, weights = r.blank(2), r.place(dLogProb...), dLogProb
			}
			y, dx := r.blank(6), r.blank(12)
			r.Squash(op, y, logProb)
			r.SquashBackward(op, dx, r.place(dy...), dLog)

			row := func(x []float64, i int) ([]float64, float64) { return squashRow(x[6*i:], noise[3*i:3*i+3]) }
			r.expect("y", y, 2, func(i int) (float64, float64) { a, _ := row(x, i/3); return a[i%3], 1 })
			r.expect("logProb", logProb, 4, func(i int) (float64, float64) { _, p := row(x, i); return p, 25 })
			for i, got := range r.read(dx) {
				const h = 1e-5
				loss := func(step float64) float64 {
					moved := slices.Clone(x)
					moved[i] += step
					a, p := row(moved, i/6)
					sum, _ := dot(weights[i/6]*p, 3, func(j int) float64 { return a[j] * dy[i/6*3+j] })
					return sum
				}
				assert.InDelta(r.t, (loss(h)-loss(-h))/(2*h), got, 1e-6, "variant %d, element %d", variant, i)
			}
		}
	})
}

func TestSquashAcrossBlocks(t *testing.T) {
	eachDevice(t, func(r *rig) {
		for _, units := range []int{3, squashBlock + 1} {
			rows := 2*squashBlock/units + 2
			op := backend.Squash{Rows: rows, Units: units}
			op.X, _ = r.uniform(2*rows*units, -9, 3)
			op.Noise, _ = r.uniform(rows*units, -2, 2)
			dy, _ := r.uniform(rows*units, -1, 1)
			dLog, _ := r.uniform(rows, -1, 1)
			y, logProb, dx := r.blank(rows*units), r.blank(rows), r.blank(2*rows*units)
			r.Squash(op, y, logProb)
			r.SquashBackward(op, dx, dy, dLog)
			for _, row := range []int{0, rows / 2, rows - 1} {
				one := backend.Squash{Rows: 1, Units: units, X: op.X.Slice(2*row*units, 2*units), Noise: op.Noise.Slice(row*units, units)}
				ownY, ownLogProb, ownDX := r.blank(units), r.blank(1), r.blank(2*units)
				r.Squash(one, ownY, ownLogProb)
				r.SquashBackward(one, ownDX, dy.Slice(row*units, units), dLog.Slice(row, 1))
				r.expectExactly("y", y.Slice(row*units, units), r.read(ownY)...)
				r.expectExactly("logProb", logProb.Slice(row, 1), r.read(ownLogProb)...)
				r.expectExactly("dx", dx.Slice(2*row*units, 2*units), r.read(ownDX)...)
			}
		}
	})
}

func TestSquashWithoutNoiseIgnoresLogStd(t *testing.T) {
	eachDevice(t, func(r *rig) {
		y := r.blank(1)
		r.Squash(backend.Squash{Rows: 1, Units: 1, X: r.place(0, math.NaN())}, y, backend.Buffer{})
		r.expectExactly("y", y, 0)
	})
}
