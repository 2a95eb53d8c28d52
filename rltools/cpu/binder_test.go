package cpu

import (
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

func eachBinder(t *testing.T, test func(*rig, backend.Binder)) {
	eachDevice(t, func(r *rig) {
		if r.dtype == rltools.Float32 {
			test(r, r.Device.(backend.Binder))
		}
	})
}

func TestBoundAffine(t *testing.T) {
	eachBinder(t, func(r *rig, binder backend.Binder) {
		r.eachLength(func(out int) {
			op := backend.Affine{Rows: 1, In: 1 + out%13, Out: out, Activation: rltools.Activation(out % 4), Y: r.blank(out)}
			op.Weights, _ = r.uniform(op.In*out, -1, 1)
			op.Biases, _ = r.uniform(out, -1, 1)
			var y backend.Buffer
			bound := binder.BindAffine(op, &y, &op.X)
			op.X, _ = r.uniform(op.In, -1, 1)
			y = r.blank(out)
			bound()
			r.Affine(op)
			r.expectExactly(out, y, r.read(op.Y)...)
		})
	})
}

// A wide layer's bits depend neither on the threads nor on binding.
func TestWideRow(t *testing.T) {
	if testing.Short() {
		t.Skip("too large to emulate")
	}
	eachBinder(t, func(r *rig, binder backend.Binder) {
		for i, s := range []shape{{1, 256, 1024}, {1, 513, 1001}, {1, 3001, 89}, {1, 90001, 3}} {
			f := []rltools.Activation{rltools.ReLU, rltools.Identity, rltools.Softsign}[i%3]
			setThreads(r.t, 2)
			r.checkAffine(s, f, i%2 == 0, false)
			op := backend.Affine{Rows: 1, In: s.in, Out: s.out, Activation: f, Y: r.blank(s.out)}
			op.Weights, _ = r.uniform(s.in*s.out, -1, 1)
			op.Biases, _ = r.uniform(s.out, -1, 1)
			op.X, _ = r.uniform(s.in, -1, 1)
			r.Affine(op)
			var y backend.Buffer
			bound := binder.BindAffine(op, &y, &op.X)
			for _, threads := range []int{1, 3} {
				setThreads(r.t, threads)
				y = r.blank(s.out)
				require.Zero(r.t, testing.AllocsPerRun(2, bound))
				r.expectExactly([]any{s, threads}, y, r.read(op.Y)...)
			}
			r.yard.Clear()
		}
	})
}

func TestBoundGRUCell(t *testing.T) {
	eachBinder(t, func(r *rig, binder backend.Binder) {
		r.eachLength(func(units int) {
			for _, fast := range []bool{false, true} {
				op := backend.GRUCell{Rows: 1, Units: units, Fast: fast, Next: r.blank(units)}
				op.Gates, _ = r.uniform(3*units, -4, 4)
				op.Hidden, _ = r.uniform(3*units, -4, 4)
				op.Previous, _ = r.uniform(units, -1, 1)
				y, state, gates := r.blank(units), r.place(r.read(op.Previous)...), r.place(r.read(op.Gates)...)
				binder.BindGRUCell(op, &y, &state, &gates, &op.Hidden)()
				r.GRUCell(op)
				r.expectExactly("y", y, r.read(op.Next)...)
				r.expectExactly("state", state, r.read(op.Next)...)
			}
		})
	})
}

func TestBoundLSTMCell(t *testing.T) {
	eachBinder(t, func(r *rig, binder backend.Binder) {
		r.eachLength(func(units int) {
			op := backend.LSTMCell{Rows: 1, Units: units, Cell: r.blank(units), Next: r.blank(units), CellTanh: r.blank(units)}
			op.Gates, _ = r.uniform(4*units, -4, 4)
			op.Hidden, _ = r.uniform(4*units, -4, 4)
			op.Previous, _ = r.uniform(units, -1, 1)
			y, state, cell, gates := r.blank(units), r.blank(units), r.place(r.read(op.Previous)...), r.place(r.read(op.Gates)...)
			binder.BindLSTMCell(units, &y, &state, &cell, &gates, &op.Hidden)()
			r.LSTMCell(op)
			r.expectExactly("y", y, r.read(op.Next)...)
			r.expectExactly("state", state, r.read(op.Next)...)
			r.expectExactly("cell", cell, r.read(op.Cell)...)
		})
	})
}
