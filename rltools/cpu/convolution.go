package cpu

import (
	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/gemm"
)

// patches views images as the matrix of their windows.
func patches[T rltools.Float](w *backend.Window, images backend.Buffer, direct bool) gemm.Patches[T] {
	x := windows[T](w)
	x.Data, x.Direct = operand[T](images, w.Images*w.Height*w.Width*w.Channels), direct
	return x
}

// windows is patches without the images.
func windows[T rltools.Float](w *backend.Window) gemm.Patches[T] {
	return gemm.Patches[T]{
		Images: w.Images, Height: w.Height, Width: w.Width, Channels: w.Channels,
		Kernel: w.Kernel, Stride: w.Stride, Padding: w.Padding,
		OutHeight: w.OutHeight(), OutWidth: w.OutWidth(),
	}
}

// convolution returns op without its parameters.
func convolution[T rltools.Float](op *backend.Conv) gemm.Convolution[T] {
	x := patches[T](&op.Window, op.X, op.Direct)
	return gemm.Convolution[T]{
		X: x, Out: op.Out, Activation: op.Activation, Y: operand[T](op.Y, x.Rows()*op.Out), Pre: optional[T](op.Pre, x.Rows()*op.Out),
	}
}

func (d *device[T]) Conv(op backend.Conv) {
	c := convolution[T](&op)
	c.Weights, c.Bias = operand[T](op.Weights, c.X.Columns()*op.Out), optional[T](op.Biases, op.Out)
	d.note(d.driver.Convolve(&c))
}

func (d *device[T]) ConvBackward(op backend.ConvBackward) {
	dz := d.throughConvActivation(&op)
	if !op.DWeights.Empty() {
		x := patches[T](&op.Window, op.X, op.Direct)
		d.note(d.driver.AddWeightGradient(operand[T](op.DWeights, x.Columns()*op.Out), &x, dz, op.Out))
	}
	if !op.DX.Empty() {
		dx := patches[T](&op.Window, op.DX, op.Direct)
		d.note(d.driver.ImageGradient(&dx, dz, operand[T](op.Weights, dx.Columns()*op.Out), op.Out))
	}
}

// throughConvActivation is throughActivation, on several threads for many cells.
func (d *device[T]) throughConvActivation(op *backend.ConvBackward) []T {
	cells := backend.AffineBackward{
		Rows: op.Images * op.OutHeight() * op.OutWidth(), Out: op.Out, Activation: op.Activation,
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
