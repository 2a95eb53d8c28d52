package cpu

import (
	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/gemm"
)

// patches views images as the matrix of their windows.
func patches[T rltools.Float](w *backend.Window, images backend.Buffer, direct bool) gemm.Patches[T] {
	return gemm.NewPatches(w, operand[T](images, w.InSize()), direct)
}

// convolution returns op without its parameters.
func convolution[T rltools.Float](op *backend.Conv) gemm.Convolution[T] {
	x := patches[T](&op.Window, op.X, op.Direct)
	return gemm.Convolution[T]{
		X: x, Out: op.Out, Activation: op.Activation, Y: operand[T](op.Y, x.Rows()*op.Out), Pre: optional[T](op.Pre, x.Rows()*op.Out),
	}
}

func (d *device[T]) Conv(op backend.Conv) {
	switch {
	case op.Depthwise():
		d.depthwiseConv(&op)
	case op.Groups > 1:
		d.groupedConv(&op)
	default:
		c := convolution[T](&op)
		c.Weights, c.Bias = operand[T](op.Weights, op.Terms()*op.Out), optional[T](op.Biases, op.Out)
		d.note(d.driver.Convolve(&c))
	}
}

func (d *device[T]) ConvBackward(op backend.ConvBackward) {
	switch dz := d.throughConvActivation(&op); {
	case op.DX.Empty() && op.DWeights.Empty():
	case op.Depthwise():
		d.depthwiseConvBackward(&op, dz)
	case op.Groups > 1:
		d.groupedConvBackward(&op, dz)
	default:
		d.convGradients(&op, dz)
	}
}

// convGradients computes DWeights and DX of one group from dz, the gradient at the activation's input.
func (d *device[T]) convGradients(op *backend.ConvBackward, dz []T) {
	if !op.DWeights.Empty() {
		x := patches[T](&op.Window, op.X, op.Direct)
		d.note(d.driver.AddWeightGradient(operand[T](op.DWeights, x.Terms()*op.Out), &x, dz, op.Out))
	}
	if !op.DX.Empty() {
		dx := patches[T](&op.Window, op.DX, op.Direct)
		d.note(d.driver.ImageGradient(&dx, dz, operand[T](op.Weights, dx.Terms()*op.Out), op.Out))
	}
}

// throughConvActivation is throughActivation, on several threads for many cells.
func (d *device[T]) throughConvActivation(op *backend.ConvBackward) []T {
	cells := backend.AffineBackward{
		Rows: op.OutCells(), Out: op.Out, Activation: op.Activation,
		DY: op.DY, Saved: op.Saved, Scratch: op.Scratch, DBiases: op.DBiases,
	}
	size := cells.Rows * op.Out
	parts := min(channelChunks(size), cells.Rows)
	if parts == 1 {
		return d.throughActivation(&cells)
	}
	d.backwardByRows(&cells, parts)
	if op.Activation == rltools.Identity {
		return operand[T](op.DY, size)
	}
	return operand[T](op.Scratch, size)
}
