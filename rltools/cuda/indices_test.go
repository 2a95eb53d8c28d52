package cuda

import (
	"math"
	"testing"

	"hyperdrone/internal/backend"
)

func TestFindBadIndex(t *testing.T) {
	find := func(r *rig, indices backend.Buffer, limit int) {
		index, found := r.FindBadIndex(indices, limit)
		r.returned(exactly, index, float64(given(found, 1)))
	}
	for _, n := range awkwardLengths() {
		compare(t, n, exactly, func(r *rig) {
			find(r, r.whole(n, 0, 9), 10)
			find(r, r.generate(n, func(i int) float64 { return float64(i) }), n*2/3) // each bad one differs
		})
	}
	for _, last := range append([]float64{-1, 0.5, 10, 1e30, math.Copysign(0, -1)}, nonFinite...) {
		compare(t, last, exactly, func(r *rig) { find(r, r.place(0, 9, last), 10) })
	}
	compare(t, "a limit that float32 cannot hold", exactly, func(r *rig) { find(r, r.place(1<<24), 1<<24+1) })
}

func TestGather(t *testing.T) {
	type shape struct{ count, tableRows, width int }
	test := func(s shape) func(*rig) {
		return func(r *rig) {
			indices := r.generate(s.count, func(i int) float64 {
				if bad := append([]float64{-1, float64(s.tableRows), 1e30}, nonFinite...); i%13 == 5 {
					return bad[i%len(bad)]
				}
				return float64(r.random.IntN(s.tableRows))
			})
			r.Gather(r.uniform(s.count*s.width, 2, 3), r.uniform(s.tableRows*s.width, -1, 1), indices)
			// Whole numbers sum exactly, so any term lost or repeated shows.
			r.GatherBackward(r.whole(s.tableRows*s.width, -9, 9), r.whole(s.count*s.width, -9, 9), indices)
		}
	}
	for _, s := range withLarge([]shape{
		{1, 1, 1}, {16, 3, 4}, {17, 100, 5}, {64, 1, 3}, {255, 2, 33}, {257, 5000, 2}, {600, 3, 32}, {4200, 7, 1},
	}, shape{65536, 4, 64}, shape{50000, 50000, 64}, shape{2*sortedAtOnce + 3, 1000, 2}) {
		compare(t, s, exactly, test(s))
	}
	compareMisaligned(t, "misaligned", exactly, test(shape{9, 3, 4}))
}
