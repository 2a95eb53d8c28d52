package cpu

import (
	"math/rand/v2"
	"testing"

	"hyperdrone/internal/backend"
)

func TestTranspose(t *testing.T) {
	eachDevice(t, func(r *rig) {
		random := rand.New(rand.NewPCG(1, 2))
		for range 60 {
			op, n := backend.Transpose{Rank: 1 + random.IntN(backend.MaxAxes)}, 1
			copy(op.Axes[:], random.Perm(op.Rank))
			for _, axis := range random.Perm(op.Rank) {
				op.Shape[axis] = 1 + random.IntN(3)
				if n < 100 && random.IntN(op.Rank) == 0 && op.Rank <= 4 {
					op.Shape[axis] += 63 // about a tile
				}
				n *= op.Shape[axis]
			}
			x, xs := r.uniform(n, -1, 1)
			y, back := r.blank(n), r.blank(n)
			r.Transpose(op, y, x)
			r.expect(op, y, 0, func(i int) (float64, float64) {
				var index [backend.MaxAxes]int
				for k := op.Rank - 1; k >= 0; k-- {
					size := op.Shape[op.Axes[k]]
					index[op.Axes[k]], i = i%size, i/size
				}
				from := 0
				for axis, size := range op.Shape[:op.Rank] {
					from = from*size + index[axis]
				}
				return xs[from], 0
			})
			r.Transpose(op.Inverse(), back, y)
			r.expectExactly(op, back, xs...)
		}
	})
}
