package cpu

import (
	"math"
	"testing"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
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

func TestAdd(t *testing.T) {
	eachDevice(t, func(r *rig) {
		check := func(n int) {
			f := []rltools.Activation{rltools.Identity, rltools.ReLU, rltools.SiLU}[n%3]
			a, as := r.uniform(n, -1, 1)
			b, bs := r.uniform(n, -1, 1)
			y, alone, pre, want := r.blank(n), r.blank(n), r.blank(n), r.blank(n)
			r.Add(f, y, pre, a, b)
			r.Add(f, alone, backend.Buffer{}, a, b)
			r.expect(n, pre, 0, func(i int) (float64, float64) { return as[i] + bs[i], 0 })
			r.Activate(f, want, pre)
			r.expectExactly(n, y, r.read(want)...)
			r.expectExactly(n, alone, r.read(want)...)
		}
		r.eachLength(check)
		check(4099)
	})
}

func TestScaleShift(t *testing.T) {
	eachDevice(t, func(r *rig) {
		x, scale, y := r.place(1, 2, 3, 4, math.NaN(), 6), r.place(2, -1), r.blank(6)
		r.ScaleShift(y, x, scale, r.place(10, 20))
		r.expectExactly("shifted", y, 12, 18, 16, 16, math.NaN(), 14)
		r.ScaleShift(y, x, scale, backend.Buffer{})
		r.expectExactly("unshifted", y, 2, -2, 6, -4, math.NaN(), -6)
	})
}

func TestClip(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	eachDevice(t, func(r *rig) {
		x, dy, low, high := r.place(-5, 5, 1, -inf, nan, 0), r.place(1, 2, 3, 4, 5, 6), r.place(-1, -2), r.place(1, 2)
		for name, c := range map[string]struct {
			low, high backend.Buffer
			y, dx     []float64
		}{
			"both":    {low, high, []float64{-1, 2, 1, -2, nan, 0}, []float64{0, 0, 3, 0, 5, 6}},
			"low":     {low, backend.Buffer{}, []float64{-1, 5, 1, -2, nan, 0}, []float64{0, 2, 3, 0, 5, 6}},
			"high":    {backend.Buffer{}, high, []float64{-5, 2, 1, -inf, nan, 0}, []float64{1, 0, 3, 4, 5, 6}},
			"neither": {y: r.read(x), dx: r.read(dy)},
		} {
			y, dx := r.blank(6), r.blank(6)
			r.Clip(y, x, c.low, c.high)
			r.ClipBackward(dx, dy, x, y)
			r.expectExactly(name, y, c.y...)
			r.expectExactly(name, dx, c.dx...)
		}
	})
}
