package cuda

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
)

var (
	convForm   = form{small: "conv_small", large: "conv_large"}
	convDXForm = form{small: "conv_dx_small", large: "conv_dx_large"}
	convDWForm = form{small: "conv_dw_small", large: "conv_dw_large"}
)

func (d *device) Conv(op backend.Conv) {
	if !d.acceptsWindow(&op.Window, op.Out) {
		return
	}
	o := output{y: op.Y, pre: op.Pre, biases: op.Biases, f: op.Activation}
	if op.Groups <= 1 {
		d.multiply(convProduct(&op.Window, op.Out, 1), o, op.X, op.Weights)
		return
	}
	d.sweepGrouped("grouped", op.OutCells()*op.Out, &op.Window, op.Out, op.Y, op.X, op.Weights)
	if o != (output{y: op.Y}) {
		d.finishProduct(o, op.OutCells(), op.Out, op.Y, 1)
	}
}

func (d *device) ConvBackward(op backend.ConvBackward) {
	if !d.acceptsWindow(&op.Window, op.Out) {
		return
	}
	p := convDWProduct(&op.Window, op.Out, 1)
	dz := d.throughActivation(op.Activation, p.depth*op.Out, op.DY, op.Saved, op.Scratch)
	if op.Groups > 1 && !op.DWeights.Empty() {
		d.addGroupedGradient(&op, dz)
		op.DWeights = backend.Buffer{}
	}
	d.addParameterGradients(p, op.DWeights, op.DBiases, op.X, dz)
	switch {
	case op.DX.Empty():
	case op.Groups > 1 || stridedAndDilated(op.Axis(0)) || stridedAndDilated(op.Axis(1)):
		d.sweepGrouped("grouped_dx", op.InSize(), &op.Window, op.Out, op.DX, dz, op.Weights)
	default:
		d.multiply(convDXProduct(&op.Window, op.Out, 1), output{y: op.DX}, dz, op.Weights)
	}
}

// stridedAndDilated reports whether an axis has both, so that convDXProduct cannot split it into phases.
func stridedAndDilated(a backend.WindowAxis) bool { return a.Stride > 1 && a.Dilation > 1 }

// acceptsWindow fails the pass unless positions within one image, and within one kernel, fit the
// kernels' 32-bit arithmetic. The number of images is not limited.
func (d *device) acceptsWindow(w *backend.Window, out int) bool {
	const limit = 1 << 30
	pixels := float64(w.Axis(0).Padded()) * float64(w.Axis(1).Padded())
	terms := float64(w.Taps()) * float64(max(w.Channels, out))
	if max(pixels, terms) < limit && max(w.Stride[0], w.Stride[1]) < limit {
		return true
	}
	return d.ok(fault.New(rltools.ErrDevice,
		"on %s, a convolution's padded pixels per image, kernel area times channels, and stride must each be below %d",
		deviceName(d.index), limit))
}

// appendWindow adds the WINDOW_PARAMETERS of kernels/convolution_window.cuh.
func appendWindow(args []arg, w *backend.Window, out int) []arg {
	return append(args, num(w.Images), num(w.Height), num(w.Width), num(w.Channels), num(w.OutHeight()), num(w.OutWidth()), num(out),
		num(w.Kernel[0]), num(w.Kernel[1]), num(w.Stride[0]), num(w.Stride[1]), num(w.Padding[0]), num(w.Padding[1]),
		num(w.Axis(0).Dilation), num(w.Axis(1).Dilation))
}

// The three products of a convolution, over groups of w.Images images with weights of their own.

func convProduct(w *backend.Window, out, groups int) product {
	cells := w.OutCells()
	return product{
		form: &convForm, window: *w, out: out, groups: groups, outputRows: groups * cells,
		rows: cells, columns: out, depth: w.Terms(),
	}
}

func convDWProduct(w *backend.Window, out, groups int) product {
	p := convProduct(w, out, groups)
	p.form, p.rows, p.depth, p.outputRows = &convDWForm, p.depth, p.rows, groups*p.depth
	return p
}

// convDXProduct has a group for each phase: a set of pixels that are whole strides apart.
func convDXProduct(w *backend.Window, out, groups int) product {
	return product{
		form: &convDXForm, window: *w, out: out, outputRows: groups * w.InCells(),
		groups:  groups * min(w.Stride[0], w.Height) * min(w.Stride[1], w.Width),
		rows:    w.Images * pieces(w.Height, w.Stride[0]) * pieces(w.Width, w.Stride[1]),
		columns: w.Channels,
		depth:   pieces(w.Kernel[0], w.Stride[0]) * pieces(w.Kernel[1], w.Stride[1]) * out,
	}
}
