package cpu

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/memory"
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
	weights := d.weightsOfOneImage(op)
	if weights == nil {
		return
	}
	one := backend.Conv{Window: op.OneImage(), Out: op.Out, Direct: true, Weights: backend.Wrap(weights)}
	in, out := one.InSize(), one.OutCells()*op.Out
	for image := range op.Images {
		d.kernelsToWeights(op, weights, backend.Host[T](op.Kernels.Block(image, len(weights))))
		one.X, one.Y = op.X.Block(image, in), y.Block(image, out)
		d.Conv(one)
	}
}

func (d *device[T]) fullDynamicConvBackward(op *backend.DynamicConv, dx, dKernels, dy backend.Buffer) {
	weights := d.weightsOfOneImage(op)
	if weights == nil {
		return
	}
	window := op.OneImage()
	in, out := window.InSize(), window.OutCells()*op.Out
	for image := range op.Images {
		one := backend.ConvBackward{Window: window, Out: op.Out, Direct: true, DY: dy.Block(image, out)}
		if !dx.Empty() {
			d.kernelsToWeights(op, weights, backend.Host[T](op.Kernels.Block(image, len(weights))))
			one.Weights, one.DX = backend.Wrap(weights), dx.Block(image, in)
			d.ConvBackward(one)
		}
		if !dKernels.Empty() {
			clear(weights)
			one.X, one.DWeights, one.DX = op.X.Block(image, in), backend.Wrap(weights), backend.Buffer{}
			d.ConvBackward(one)
			d.weightsToKernels(op, backend.Host[T](dKernels.Block(image, len(weights))), weights)
		}
	}
}

// weightsOfOneImage returns room for one image's kernels, or notes that there is none and returns nil.
func (d *device[T]) weightsOfOneImage(op *backend.DynamicConv) []T {
	n := op.Terms() * op.Out
	if len(d.dynamicWeights) < n {
		weights, err := memory.Make[T](n)
		if err != nil {
			d.note(err)
			return nil
		}
		d.dynamicWeights = weights
	}
	return d.dynamicWeights[:n]
}

// kernelsToWeights turns kernels [Out, Channels, taps] into weights [taps, Channels, Out].
func (d *device[T]) kernelsToWeights(op *backend.DynamicConv, weights, kernels []T) {
	d.reverseAxes(weights, kernels, op.Out, op.Channels, op.Taps())
}

func (d *device[T]) weightsToKernels(op *backend.DynamicConv, kernels, weights []T) {
	d.reverseAxes(kernels, weights, op.Taps(), op.Channels, op.Out)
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
