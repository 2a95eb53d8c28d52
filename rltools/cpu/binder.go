package cpu

import (
	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

var _ backend.Binder = (*device32)(nil)

func (d *device32) BindAffine(op backend.Affine, y, x *backend.Buffer) func() {
	if isWide(&op) {
		return func() {
			op.Rows, op.Y, op.X = 1, *y, *x
			d.affine(&op)
		}
	}
	row, in, out, relu := d.kernels.Row, op.In, op.Out, op.Activation == rltools.ReLU
	weights, biases := backend.First[float32](op.Weights, in*out), backend.First[float32](op.Biases, out)
	if op.Activation <= rltools.ReLU {
		return func() {
			row(backend.First[float32](*y, out), backend.First[float32](*x, in), weights, biases, in, out, relu)
		}
	}
	activate := d.kernels.Activate[op.Activation]
	return func() {
		sums := operand[float32](*y, out)
		row(&sums[0], backend.First[float32](*x, in), weights, biases, in, out, false)
		activate(sums, sums)
	}
}

func (d *device32) BindGRUCell(op backend.GRUCell, y, state, gates, hidden *backend.Buffer) func() {
	step, units := d.kernels.GRUStep, op.Units
	if op.Fast {
		step = d.kernels.FastGRUStep
	}
	return func() {
		first, sums := backend.First[float32](*state, units), backend.First[float32](*gates, 3*units)
		spoil(first, *sums)
		step(backend.First[float32](*y, units), first, sums, backend.First[float32](*hidden, 3*units), units)
	}
}

func (d *device32) BindLSTMCell(units int, y, state, cell, gates, hidden *backend.Buffer) func() {
	return func() {
		next, first, sums := operand[float32](*y, units), backend.First[float32](*cell, units), backend.First[float32](*gates, 4*units)
		spoil(first, *sums)
		// Nothing needs the cell's tanh, so it goes where the output is about to be copied.
		kept := operand[float32](*state, units)
		d.kernels.LSTM(kernel.LSTM[float32]{
			Rows: 1, Units: units, Gates: sums, Hidden: backend.First[float32](*hidden, 4*units),
			Previous: first, Cell: first, Next: &next[0], CellTanh: &kept[0],
		})
		copy(kept, next)
	}
}

// spoil puts NaN into a state if gate is not finite, since a cell would turn infinity into a number.
func spoil(state *float32, gate float32) {
	if flaw := 0 * gate; flaw != 0 {
		*state = flaw
	}
}
