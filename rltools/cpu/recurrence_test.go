package cpu

import (
	"math"
	"testing"

	"hyperdrone/internal/backend"
)

func (r *rig) mask(flags ...bool) backend.Buffer {
	b := r.blank(len(flags))
	r.UploadMask(b, flags)
	return b
}

func TestResetRows(t *testing.T) {
	eachDevice(t, func(r *rig) {
		var none backend.Buffer
		src, initial, mask, dst := r.place(1, 2, 3, 4, 5, 6), r.place(8, 9), r.mask(false, true, false), r.blank(6)
		r.ResetRows(dst, src, initial, mask)
		r.expectExactly("masked", dst, 1, 2, 8, 9, 5, 6)
		r.ResetRows(dst, src, initial, none)
		r.expectExactly("no mask", dst, 1, 2, 3, 4, 5, 6)
		r.ResetRows(dst, dst, initial, r.mask(true, false, true))
		r.expectExactly("in place", dst, 8, 9, 3, 4, 8, 9)
		r.ResetRows(dst, none, initial, mask)
		r.expectExactly("no source", dst, 8, 9, 8, 9, 8, 9)

		r.ResetRowsBackward(src, initial, none, 2)
		r.ResetRowsBackward(src, initial, r.mask(true, false, true), 2)
		r.expectExactly("gradient", src, 0, 0, 3, 4, 0, 0)
		r.expectExactly("initial gradient", initial, 14, 17)
		r.ResetRowsBackward(src, none, mask, 2)
		r.expectExactly("dropped gradient", src, 0, 0, 0, 0, 0, 0)
	})
}

// Every operand below is within ±2, so errors are measured against 1.
const gruULPs = 8

func TestGRUCell(t *testing.T) {
	eachDevice(t, func(r *rig) {
		r.eachLength(func(units int) {
			for variant := range 4 {
				rows := 1 + (units+variant)%3
				op := backend.GRUCell{Rows: rows, Units: units, Fast: variant&1 != 0}
				var a, c, h []float64
				op.Gates, a = r.uniform(3*rows*units, -2, 2)
				op.Hidden, c = r.uniform(3*rows*units, -2, 2)
				op.Previous, h = r.uniform(rows*units, -1, 1)
				op.Next = op.Previous
				if variant&2 != 0 {
					op.Next, op.HiddenN = r.blank(len(h)), r.blank(len(h))
				}
				r.GRUCell(op)

				sigma, tanh := logistic, math.Tanh
				if op.Fast {
					sigma, tanh = func(x float64) float64 { return 0.5 + 0.5*rationalTanh(x/2) }, rationalTanh
				}
				gates, next, cn := make([]float64, len(a)), make([]float64, len(h)), make([]float64, len(h))
				for i := range h {
					ir := i/units*3*units + i%units
					iz, in := ir+units, ir+2*units
					gates[ir], gates[iz] = sigma(a[ir]+c[ir]), sigma(a[iz]+c[iz])
					gates[in] = tanh(a[in] + gates[ir]*c[in])
					next[i], cn[i] = (1-gates[iz])*gates[in]+gates[iz]*h[i], c[in]
				}
				r.expect("Gates", op.Gates, gruULPs, func(i int) (float64, float64) { return gates[i], 1 })
				r.expect("Next", op.Next, gruULPs, func(i int) (float64, float64) { return next[i], 1 })
				r.expect("HiddenN", op.HiddenN, 0, func(i int) (float64, float64) { return cn[i], 0 })
				r.expectExactly("Hidden", op.Hidden, c...)
			}
		})
	})
}

func TestGRUCellSaturatesAndKeepsNaN(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	eachDevice(t, func(r *rig) {
		for _, fast := range []bool{false, true} {
			next := r.blank(5)
			r.GRUCell(backend.GRUCell{
				Rows: 5, Units: 1, Fast: fast, Next: next, Previous: r.place(7, 7, 7, 7, 7),
				Gates:  r.place(nan, 0, 0, 0, nan, 0, 0, 0, nan, -inf, inf, inf, inf, -inf, -inf),
				Hidden: r.place(make([]float64, 15)...),
			})
			r.expectExactly(fast, next, nan, nan, nan, 7, -1)
		}
	})
}

func TestGRUCellBackward(t *testing.T) {
	eachDevice(t, func(r *rig) {
		r.eachLength(func(units int) {
			rows := 1 + units%3
			size := rows * units
			op := backend.GRUCellBackward{Rows: rows, Units: units, DGates: r.blank(3 * size), DHidden: r.blank(3 * size)}
			var gates, cn, h, dy, dState []float64
			op.Gates, gates = r.uniform(3*size, 0, 1)
			op.HiddenN, cn = r.uniform(size, -2, 2)
			op.Previous, h = r.uniform(size, -1, 1)
			op.DY, dy = r.uniform(size, -1, 1)
			op.DState, dState = r.uniform(size, -1, 1)
			r.GRUCellBackward(op)

			da, dc, dh := make([]float64, 3*size), make([]float64, 3*size), make([]float64, size)
			for i := range size {
				ir := i/units*3*units + i%units
				iz, in := ir+units, ir+2*units
				reset, z, n, d := gates[ir], gates[iz], gates[in], dy[i]+dState[i]
				da[in] = d * (1 - z) * (1 - n*n)
				da[iz] = (d*h[i] - d*n) * z * (1 - z)
				da[ir] = da[in] * cn[i] * reset * (1 - reset)
				dc[ir], dc[iz], dc[in], dh[i] = da[ir], da[iz], da[in]*reset, d*z
			}
			r.expect("DGates", op.DGates, gruULPs, func(i int) (float64, float64) { return da[i], 1 })
			r.expect("DHidden", op.DHidden, gruULPs, func(i int) (float64, float64) { return dc[i], 1 })
			r.expect("DState", op.DState, 2, func(i int) (float64, float64) { return dh[i], dh[i] })
		})
	})
}
