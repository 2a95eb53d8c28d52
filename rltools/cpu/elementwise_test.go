package cpu

import (
	"math"
	"testing"

	"hyperdrone/rltools/internal/backend"
)

func TestBlend(t *testing.T) {
	eachDevice(t, func(r *rig) {
		r.eachLength(func(n int) {
			x, xs := r.uniform(n, -1, 1)
			y, ys := r.uniform(n, -1, 1)
			r.Blend(y, 0.3, x, -1.7)
			r.expect(n, y, 2, func(i int) (float64, float64) { return dot(0.3*xs[i], 1, func(int) float64 { return -1.7 * ys[i] }) })
			r.Blend(x, 0.5, x, 1.5)
			r.expect(n, x, 2, func(i int) (float64, float64) { return 2 * xs[i], 2 * xs[i] })
		})
	})
}

func TestStandardize(t *testing.T) {
	nan := math.NaN()
	eachDevice(t, func(r *rig) {
		op := backend.Standardize{Mean: r.place(1, -1), Precision: r.place(2, 0)}
		x, dy, out := r.place(2, 0, 5, -9, nan, 2), r.place(1, 2, 3, 4, 5, 6), r.blank(6)
		r.Standardize(op, out, x)
		r.expectExactly("unclipped", out, 2, 1, 8, -8, nan, 3)
		r.StandardizeBackward(op, out, dy, x)
		r.expectExactly("unclipped gradient", out, 2, 2, 6, 4, 10, 6)
		op.Clip = 3
		r.Standardize(op, out, x)
		r.expectExactly("clipped", out, 2, 1, 3, -3, nan, 3)
		r.StandardizeBackward(op, out, dy, x)
		r.expectExactly("clipped gradient", out, 2, 2, 0, 0, 10, 6)
	})
}
