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
	if isWide(op) {
		d.affineWide(op)
		return
	}
	x, y := operand[T](op.X, op.Rows*op.In), operand[T](op.Y, op.Rows*op.Out)
	weights, biases := backend.First[T](op.Weights, op.In*op.Out), firstBias[T](op)
	for row := range op.Rows {
		d.kernels.Row(&y[row*op.Out], &x[row*op.In], weights, biases, op.In, op.Out, op.Activation == rltools.ReLU)
	}
	if op.Activation > rltools.ReLU {
		d.kernels.Activate[op.Activation](y, y)
	}
}

// firstBias returns nil if there are none.
func firstBias[T rltools.Float](op *backend.Affine) *T {
	if op.Biases.Empty() {
		return nil
	}
	return backend.First[T](op.Biases, op.Out)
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
