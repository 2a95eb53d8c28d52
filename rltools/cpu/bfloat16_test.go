package cpu

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

// nearest rounds to eight significant bits by arithmetic, where the kernels work on the bits.
func nearest(x float64) float64 {
	_, exponent := math.Frexp(x)
	exponent = max(exponent, -125) - 8
	if x = math.Ldexp(math.RoundToEven(math.Ldexp(x, -exponent)), exponent); math.Abs(x) > math.MaxFloat32 {
		return x * math.Inf(1)
	}
	return x
}

func TestRoundBFloat16(t *testing.T) {
	eachDevice(t, func(r *rig) {
		edges := []float64{0, 1 + 0x1p-8, 1 + 0x3p-8, -1 - 0x1p-8 - 0x1p-23, 2 - 0x1p-23, math.MaxFloat32, math.Inf(-1), math.NaN()}
		r.eachLength(func(n int) {
			_, values := r.uniform(n, -4, 4)
			copy(values[n/2:], edges)
			y := r.blank(n)
			r.RoundBFloat16(y, r.place(values...))
			r.expect(n, y, 0, func(i int) (float64, float64) { return nearest(values[i]), 0 })
		})
		if r.dtype == rltools.Float32 {
			// Rounding these as numbers would give infinity, and zero.
			nans, y := []float32{math.Float32frombits(0x7f800001), math.Float32frombits(0xffffffff)}, r.place(0, 0)
			r.RoundBFloat16(y, backend.Wrap(nans))
			r.expectExactly("NaN", y, math.NaN(), math.NaN())
		}
	})
}

func TestAffineInBFloat16(t *testing.T) {
	eachDevice(t, func(r *rig) {
		if r.dtype != rltools.Float32 {
			return
		}
		rounding := backend.WithBFloat16(r.Device)
		for _, size := range [][3]int{{1, 13, 20}, {9, 3, 2}, {9, 17, 35}, {16, 34, 16}} {
			r.each(func() { r.roundedAffine(rounding, size[0], size[1], size[2]) })
		}
		require.NoError(r.t, rounding.Finish())
	})
}

func (r *rig) roundedAffine(d backend.Device, rows, in, out int) {
	x, xs := r.uniform(rows*in, -1, 1)
	w, ws := r.uniform(in*out, -1, 1)
	b, bs := r.uniform(out, -1, 1)
	dy, dz := r.uniform(rows*out, -1, 1)
	dx, oldDX := r.uniform(rows*in, -1, 1)
	dw, oldDW := r.uniform(in*out, -1, 1)
	db, oldDB := r.uniform(out, -1, 1)
	y := r.blank(rows * out)
	d.Affine(backend.Affine{Rows: rows, In: in, Out: out, Activation: rltools.ReLU, X: x, Weights: w, Biases: b, Y: y})
	d.AffineBackward(backend.AffineBackward{
		Rows: rows, In: in, Out: out, Activation: rltools.ReLU, X: x, Weights: w, DY: dy, Saved: y, Scratch: r.blank(rows * out),
		DX: dx, AddDX: true, DWeights: dw, DBiases: db,
	})
	for i, value := range r.read(y) {
		if value == 0 {
			dz[i] = 0
		}
	}
	r.expect("y", y, 4, func(i int) (float64, float64) {
		value, magnitude := dot(bs[i%out], in, func(k int) float64 { return nearest(xs[i/out*in+k]) * nearest(ws[k*out+i%out]) })
		return max(value, 0), magnitude
	})
	r.expect("dx", dx, 4, func(i int) (float64, float64) {
		return dot(oldDX[i], out, func(k int) float64 { return nearest(dz[i/in*out+k]) * nearest(ws[i%in*out+k]) })
	})
	r.expect("dw", dw, 4, func(i int) (float64, float64) {
		return dot(oldDW[i], rows, func(k int) float64 { return nearest(xs[k*in+i/out]) * nearest(dz[k*out+i%out]) })
	})
	r.expect("db", db, 4, func(i int) (float64, float64) {
		return dot(oldDB[i], rows, func(k int) float64 { return dz[k*out+i] })
	})
}
