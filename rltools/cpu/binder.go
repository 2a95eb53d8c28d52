package cpu

import (
	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

var _ backend.Binder = (*device32)(nil)

func (d *device32) BindAffine(op backend.Affine, y, x *backend.Buffer) func() {
	if isWide(&op) {
		return func() {
			op.Y, op.X = *y, *x
			d.affineWide(&op)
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
		step(backend.First[float32](*y, units), backend.First[float32](*state, units),
			backend.First[float32](*gates, 3*units), backend.First[float32](*hidden, 3*units), units)
	}
}
