package cuda

import "hyperdrone/internal/backend"

// Kernels arrive as [Images, Out, Channels, taps], with an Out of 1 if depthwise. They pass through
// scratch as weights [Images, taps, Channels, Out], so that every access runs along the channels.

func (d *device) DynamicConv(op backend.DynamicConv, y backend.Buffer) {
	if d.acceptsWindow(&op.Window, op.Out) {
		one := op.OneImage()
		d.applyKernels(&op, convProduct(&one, op.Out, op.Images), "grouped", y, op.X)
	}
}

func (d *device) DynamicConvBackward(op backend.DynamicConv, dx, dKernels, dy backend.Buffer) {
	if !d.acceptsWindow(&op.Window, op.Out) {
		return
	}
	one := op.OneImage()
	if !dx.Empty() {
		d.applyKernels(&op, convDXProduct(&one, op.Out, op.Images), "grouped_dx", dx, dy)
	}
	if !dKernels.Empty() {
		d.kernelGradient(&op, convDWProduct(&one, op.Out, op.Images), dKernels, dy)
	}
}

// kernelAxes returns the shape of one image's kernels, and the number of weights of all images.
func kernelAxes(op *backend.DynamicConv) (out, channels, taps, n int) {
	out, channels, taps = op.Out, op.Channels, op.Taps()
	if op.Depthwise {
		out = 1
	}
	return out, channels, taps, op.Images * out * channels * taps
}

// dynamicScratch returns scratch for the weights and, unless op is depthwise, for its product.
func (d *device) dynamicScratch(op *backend.DynamicConv, plan *productPlan) (weights, room backend.Buffer) {
	_, _, _, n := kernelAxes(op)
	if op.Depthwise {
		return d.scratch(n), room
	}
	all := d.scratch(backend.Align(n) + plan.room())
	return all.Slice(0, n), all.Slice(backend.Align(n), plan.room())
}

// applyKernels computes dst from src and op's kernels, by p or by its depthwise counterpart.
func (d *device) applyKernels(op *backend.DynamicConv, p product, depthwise string, dst, src backend.Buffer) {
	plan := d.planProduct(p)
	weights, room := d.dynamicScratch(op, &plan)
	out, channels, taps, n := kernelAxes(op)
	d.sweep("reverse_axes", n, ptr(weights), ptr(op.Kernels), num(out), num(channels), num(taps))
	if op.Depthwise {
		p.window.Groups = channels
		d.sweepGrouped(depthwise, p.outputRows*channels, &p.window, op.Out, dst, src, weights)
	} else {
		d.runProduct(&plan, output{y: dst}, src, weights, room)
	}
}

func (d *device) kernelGradient(op *backend.DynamicConv, p product, dKernels, dy backend.Buffer) {
	plan := d.planProduct(p)
	dWeights, room := d.dynamicScratch(op, &plan)
	out, channels, taps, n := kernelAxes(op)
	if op.Depthwise {
		w := op.Window
		w.Groups = channels
		d.groupedGradients(&w, op.Out, w.OutHeight(), dWeights, dy, op.X)
	} else {
		d.runProduct(&plan, output{y: dWeights}, op.X, dy, room)
	}
	d.sweep("reverse_axes", n, ptr(dKernels), ptr(dWeights), num(taps), num(channels), num(out))
}
