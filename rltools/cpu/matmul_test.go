package cpu

import (
	"fmt"
	"testing"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

func TestMatMul(t *testing.T) {
	eachDevice(t, func(r *rig) {
		// The last two are shared among threads: by whole products, and within one.
		for _, s := range [][4]int{
			{1, 1, 1, 1}, {5, 3, 3, 1}, {3, 1, 70, 1}, {2, 9, 1, 17}, {4, 5, 4, 5}, {3, 40, 35, 2}, {2, 2, 67, 19}, {301, 17, 9, 18}, {1, 150, 130, 170},
		} {
			for form := range 3 {
				op := backend.MatMul{Count: s[0], M: s[1], K: s[2], N: s[3], TransposeA: form == 1, TransposeB: form == 2}
				r.each(func() { r.checkMatMul(op) })
			}
		}
	})
}

func (r *rig) checkMatMul(op backend.MatMul) {
	var a, b []float64
	op.A, a = r.uniform(op.Count*op.M*op.K, -1, 1)
	op.B, b = r.uniform(op.Count*op.K*op.N, -1, 1)
	op.Y = r.blank(op.Count * op.M * op.N)
	r.MatMul(op)
	r.expect(op, op.Y, 4, func(at int) (float64, float64) {
		n, i, j := at/(op.M*op.N), at/op.N%op.M, at%op.N
		return dot(0, op.K, func(k int) float64 {
			left, right := i*op.K+k, k*op.N+j
			if op.TransposeA {
				left = k*op.M + i
			}
			if op.TransposeB {
				right = j*op.K + k
			}
			return a[n*op.M*op.K+left] * b[n*op.K*op.N+right]
		})
	})
}

func BenchmarkMatMul(b *testing.B) {
	levels := Levels()
	d := open(b, levels[len(levels)-1], rltools.Float32)
	for _, s := range [][3]int{{3, 3, 1}, {3, 3, 3}, {4, 4, 4}, {8, 8, 8}, {16, 16, 16}, {64, 16, 64}} {
		zeros := func(n int) backend.Buffer { return backend.Wrap(make([]float32, 256*n)) }
		op := backend.MatMul{Count: 256, M: s[0], K: s[1], N: s[2], A: zeros(s[0] * s[1]), B: zeros(s[1] * s[2]), Y: zeros(s[0] * s[2])}
		d.Fill(op.A, 1)
		b.Run(fmt.Sprint(s), func(b *testing.B) {
			for b.Loop() {
				d.MatMul(op)
			}
		})
	}
}
