package cpu

import (
	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/gemm"
)

func (d *device[T]) Affine(op backend.Affine) { d.affine(&op) }

// A control loop has one row, or a few with weights that stay in the first-level cache. Planning a
// product for those would take as long as running it.
const fewRows, nearWeights = 8, 4 << 10

func (d *device[T]) affine(op *backend.Affine) {
	if op.Rows > fewRows || op.Rows > 1 && op.In*op.Out > nearWeights || !op.Pre.Empty() {
		d.affineBatch(op)
		return
	}
	var biases *T
	if !op.Biases.Empty() {
		biases = backend.First[T](op.Biases, op.Out)
	}
	x, y := operand[T](op.X, op.Rows*op.In), operand[T](op.Y, op.Rows*op.Out)
	weights, in := backend.First[T](op.Weights, op.In*op.Out), op.In
	if isWide(op) { // What remains is to add up the bands.
		sums, bands := d.multiplyBands(op)
		if bands == 0 {
			return
		}
		x, weights, in = d.kernels.Ones, &sums[0], bands
	}
	for row := range op.Rows {
		d.kernels.Row(&y[row*op.Out], &x[row*in], weights, biases, in, op.Out, op.Activation == rltools.ReLU)
	}
	if op.Activation > rltools.ReLU {
		d.kernels.Activate[op.Activation](y, y)
	}
}

func (d *device[T]) affineBatch(op *backend.Affine) {
	d.note(d.driver.Multiply(&gemm.Product[T]{
		M: op.Rows, N: op.Out, K: op.In,
		A:          gemm.RowMajor(backend.Host[T](op.X), op.In),
		B:          gemm.RowMajor(backend.Host[T](op.Weights), op.Out),
		C:          backend.Host[T](op.Y),
		CStride:    op.Out,
		Bias:       optional[T](op.Biases, op.Out),
		Activation: op.Activation,
		Pre:        optional[T](op.Pre, op.Rows*op.Out),
	}))
}

// throughActivation returns dz and adds its rows to DBiases, a few at a time so that they are
// summed while still in the first-level cache.
func (d *device[T]) throughActivation(op *backend.AffineBackward) []T {
	const blockElements, minBlockRows = 2048, 8
	size := op.Rows * op.Out
	dy, dBiases := operand[T](op.DY, size), optional[T](op.DBiases, op.Out)
	dz, saved := dy, []T(nil)
	if op.Activation != rltools.Identity {
		dz, saved = operand[T](op.Scratch, size), operand[T](op.Saved, size)
	}
	ones := d.kernels.Ones
	blockRows := min(max(blockElements/op.Out, minBlockRows), len(ones))
	for row := 0; row < op.Rows; row += blockRows {
		d.watch.Poll()
		rows := min(blockRows, op.Rows-row)
		from, to := row*op.Out, (row+rows)*op.Out
		if saved != nil {
			d.kernels.ActivateBackward[op.Activation](dz[from:to], dy[from:to], saved[from:to])
		}
		if dBiases != nil {
			d.kernels.Row(&dBiases[0], &ones[0], &dz[from], &dBiases[0], rows, op.Out, false)
		}
	}
	return dz
}
