package cpu

import (
	"hyperdrone/internal/backend"
	"hyperdrone/rltools/cpu/internal/kernel"
)

func (d *device[T]) DynamicConv(op backend.DynamicConv, y backend.Buffer) {
	if op.Depthwise {
		d.dynamicDepthwise(&op, y)
	} else {
		d.fullDynamicConv(&op, y)
	}
}

func (d *device[T]) DynamicConvBackward(op backend.DynamicConv, dx, dKernels, dy backend.Buffer) {
	if op.Depthwise {
		d.dynamicDepthwiseBackward(&op, dx, dKernels, dy)
	} else {
		d.fullDynamicConvBackward(&op, dx, dKernels, dy)
	}
}

// fullDynamicConv is Conv on one image at a time.
func (d *device[T]) fullDynamicConv(op *backend.DynamicConv, y backend.Buffer) {
	if !d.roomToRearrange(1, op.Terms()*op.Out) {
		return
	}
	weights := d.rearranged.take(op.Terms() * op.Out)
	one := backend.Conv{Window: op.OneImage(), Out: op.Out, Direct: true, Weights: backend.Wrap(weights)}
	in, out := one.InSize(), one.OutCells()*op.Out
	for image := range op.Images {
		d.loadKernels(weights, op, image)
		one.X, one.Y = op.X.Block(image, in), y.Block(image, out)
		d.Conv(one)
	}
}

func (d *device[T]) fullDynamicConvBackward(op *backend.DynamicConv, dx, dKernels, dy backend.Buffer) {
	if !d.roomToRearrange(1, op.Terms()*op.Out) {
		return
	}
	weights := d.rearranged.take(op.Terms() * op.Out)
	window := op.OneImage()
	in, out := window.InSize(), window.OutCells()*op.Out
	for image := range op.Images {
		one := backend.ConvBackward{Window: window, Out: op.Out, Direct: true, DY: dy.Block(image, out)}
		if !dx.Empty() {
			d.loadKernels(weights, op, image)
			one.Weights, one.DX = backend.Wrap(weights), dx.Block(image, in)
			d.ConvBackward(one)
		}
		if !dKernels.Empty() {
			clear(weights)
			one.X, one.DWeights, one.DX = op.X.Block(image, in), backend.Wrap(weights), backend.Buffer{}
			d.ConvBackward(one)
			d.reverseAxes(backend.Host[T](dKernels.Block(image, len(weights))), weights, op.Taps(), op.Channels, op.Out)
		}
	}
}

// loadKernels turns an image's kernels [Out, Channels, taps] into weights [taps, Channels, Out].
func (d *device[T]) loadKernels(weights []T, op *backend.DynamicConv, image int) {
	d.reverseAxes(weights, backend.Host[T](op.Kernels.Block(image, len(weights))), op.Out, op.Channels, op.Taps())
}

// reverseAxes sets dst [c, b, a] from src [a, b, c].
func (d *device[T]) reverseAxes(dst, src []T, a, b, c int) {
	// Without an outer axis, one large transposition does it.
	if a == 1 {
		a, b = b, 1
	} else if c == 1 {
		b, c = 1, b
	}
	for i := range b {
		d.kernels.Transpose(kernel.Move[T]{
			Rows: a, Columns: c, Dst: &dst[i*a], DstStride: b * a, Src: &src[i*c], SrcStride: b * c,
		})
	}
}
