package cuda

import (
	"math"
	"testing"

	"hyperdrone/internal/backend"
)

func TestNormalGivesTheCPUsStream(t *testing.T) {
	for _, n := range awkwardLengths() {
		compare(t, n, tolerance{ulps: 1}, func(r *rig) {
			r.Normal(r.blank(n), 0, 0)
			r.Normal(r.blank(n), r.random.Uint64()|1<<63, math.MaxUint64-2)
		})
	}
}

// squashOperations takes what generates μ and ℓ.
func squashOperations(r *rig, rows, units int, noisy, withLogProb bool, mean, logStd func() float64) {
	n := rows * units
	op := backend.Squash{Rows: rows, Units: units, Noise: r.uniform(given(noisy, n), -0.5, 0.5), X: r.generate(2*n, func(i int) float64 {
		if i/units%2 == 0 {
			return mean()
		}
		return logStd()
	})}
	r.Squash(op, r.uniform(n, 8, 9), r.allow(r.uniform(given(withLogProb, rows), 8, 9), tolerance{4, 4 * math.Sqrt(float64(units))}))
	r.SquashBackward(op, r.allow(r.uniform(2*n, 8, 9), tolerance{8, 4}), r.uniform(n, -1, 1), r.uniform(given(withLogProb, rows), -1, 1))
}

func TestSquash(t *testing.T) {
	for i, s := range awkwardRows() {
		compare(t, s, inCells, func(r *rig) {
			squashOperations(r, s[0], s[1], i%4 != 0, i%5 != 2, func() float64 { return r.between(-2, 2) }, func() float64 { return r.between(-3, 2.5) })
		})
	}
}

func TestSquashAtItsLimits(t *testing.T) {
	for variant := range 4 {
		compare(t, variant, inCells, func(r *rig) {
			among := func(values ...float64) func() float64 {
				return func() float64 { return values[r.random.IntN(len(values))] }
			}
			inf := math.Inf(1)
			squashOperations(r, 400, 1, variant&1 != 0, variant&2 != 0,
				among(0, 5, -7, 9, 50, inf, -inf, math.NaN()), among(-21, -20, 0, 2, 3, inf, -inf, math.NaN()))
		})
	}
}
