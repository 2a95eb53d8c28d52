package cuda

import (
	"math"
	"testing"

	"hyperdrone/internal/backend"
)

func (r *rig) mask(n int) backend.Buffer {
	flags, b := make([]bool, n), r.blank(n)
	for i := range flags {
		flags[i] = r.random.IntN(3) == 0
	}
	r.UploadMask(b, flags)
	return b
}

func TestResetRows(t *testing.T) {
	test := func(rows, width int) func(*rig) {
		return func(r *rig) {
			n, none := rows*width, backend.Buffer{}
			src, initial, mask := r.spiked(n, -1, 1, nonFinite...), r.uniform(width, 2, 3), r.mask(rows)
			r.ResetRows(r.blank(n), src, initial, mask)
			r.ResetRows(r.blank(n), src, initial, none)
			r.ResetRows(r.blank(n), none, initial, none)
			r.ResetRows(src, src, initial, none)
			r.ResetRows(src, src, initial, mask)
			r.ResetRowsBackward(r.whole(n, -9, 9), r.whole(width, -9, 9), mask, width)
			r.ResetRowsBackward(r.spiked(n, -1, 1, nonFinite...), none, mask, width)
			r.ResetRowsBackward(src, initial, none, width)
		}
	}
	for _, s := range awkwardRows() {
		compare(t, s, exactly, test(s[0], s[1]))
	}
	compareMisaligned(t, "misaligned", exactly, test(9, 4))
}

func cellShapes() [][2]int {
	return withLarge([][2]int{{1, 1}, {3, 5}, {2, 32}, {1, 257}, {130, 33}}, [2]int{4096, 256})
}

// inCells allows for the rounding of a gate's argument, which reaches 4.
var inCells = tolerance{ulps: 4, floor: 1}

func TestGRUCell(t *testing.T) {
	for _, s := range cellShapes() {
		n := s[0] * s[1]
		for variant := range 4 {
			compare(t, []any{s, variant}, inCells, func(r *rig) {
				op := backend.GRUCell{
					Rows: s[0], Units: s[1], Fast: variant&1 != 0,
					Gates: r.spiked(3*n, -2, 2, math.NaN(), 100, -100, math.Inf(-1)), Hidden: r.uniform(3*n, -2, 2), Previous: r.uniform(n, -1, 1),
				}
				if op.Next = op.Previous; variant&2 != 0 {
					op.Next, op.HiddenN = r.uniform(n, 8, 9), r.blank(n)
				}
				r.GRUCell(op)
			})
		}
		compare(t, s, rounded, func(r *rig) {
			r.GRUCellBackward(backend.GRUCellBackward{
				Rows: s[0], Units: s[1], Gates: r.uniform(3*n, 0, 1), HiddenN: r.uniform(n, -2, 2), Previous: r.uniform(n, -1, 1),
				DY: r.uniform(n, -1, 1), DState: r.uniform(n, -1, 1), DGates: r.blank(3 * n), DHidden: r.blank(3 * n),
			})
		})
	}
}

func TestLSTMCell(t *testing.T) {
	for _, s := range cellShapes() {
		n := s[0] * s[1]
		for _, inPlace := range []bool{false, true} {
			compare(t, []any{s, inPlace}, inCells, func(r *rig) {
				op := backend.LSTMCell{
					Rows: s[0], Units: s[1], Gates: r.spiked(4*n, -2, 2, math.NaN(), 100, -100, math.Inf(1)), Hidden: r.uniform(4*n, -2, 2),
					Previous: r.uniform(n, -1, 1), Next: r.uniform(n, 8, 9), CellTanh: r.uniform(n, 8, 9),
				}
				if op.Cell = op.Previous; !inPlace {
					op.Cell = r.uniform(n, 8, 9)
				}
				r.LSTMCell(op)
			})
		}
		compare(t, s, rounded, func(r *rig) {
			r.LSTMCellBackward(backend.LSTMCellBackward{
				Rows: s[0], Units: s[1], Gates: r.uniform(4*n, 0, 1), Previous: r.uniform(n, -2, 2), CellTanh: r.uniform(n, -1, 1),
				DY: r.uniform(n, -1, 1), DState: r.uniform(n, -1, 1), DCell: r.uniform(n, -1, 1), DGates: r.blank(4 * n),
			})
		})
	}
}
