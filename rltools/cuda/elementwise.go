package cuda

import (
	"math"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

func (d *device) Blend(y backend.Buffer, a float64, x backend.Buffer, b float64) {
	d.sweepPacks("blend", lanesOf(y.Len(), y, x), y.Len(), ptr(y), ptr(x), number(a), number(b))
}

func (d *device) BlendFactors(y backend.Buffer, a float64, x backend.Buffer, b float64) {
	d.sweepPacks("blend_factors", lanesOf(y.Len(), y, x), y.Len(), ptr(y), ptr(x), number(a), number(b))
}

func (d *device) Activate(f rltools.Activation, y, x backend.Buffer) {
	d.sweepPacks("activate_forward", lanesOf(y.Len(), y, x), y.Len(), ptr(y), ptr(x), num(f))
}

func (d *device) ActivateBackward(f rltools.Activation, dx, dy, saved backend.Buffer) {
	if f == rltools.Identity {
		saved = dy // the caller need not have kept anything
	}
	d.sweepPacks("activate_backward", lanesOf(dx.Len(), dx, dy, saved), dx.Len(), ptr(dx), ptr(dy), ptr(saved), num(f))
}

func (d *device) Add(f rltools.Activation, y, pre, a, b backend.Buffer) {
	d.sweepPacks("add_activate", lanesOf(y.Len(), y, pre, a, b), y.Len(), ptr(y), ptr(pre), ptr(a), ptr(b), num(f))
}

func (d *device) Multiply(y, a, b backend.Buffer, scale float64) {
	d.sweepPacks("multiply_elements", lanesOf(y.Len(), y, a, b), y.Len(), ptr(y), ptr(a), ptr(b), number(scale))
}

func (d *device) RoundBFloat16(y, x backend.Buffer) {
	d.sweepPacks("round_bfloat16", lanesOf(y.Len(), y, x), y.Len(), ptr(y), ptr(x))
}

func (d *device) Divide(y, a, b backend.Buffer) {
	d.sweepPacks("divide_elements", lanesOf(y.Len(), y, a, b), y.Len(), ptr(y), ptr(a), ptr(b))
}

func (d *device) ScaleShift(y, x, scale, shift backend.Buffer) {
	d.sweepPacks("scale_shift", lanesOf(y.Len(), y, x), y.Len(), ptr(y), ptr(x), ptr(scale), ptr(shift), num(scale.Len()))
}

func (d *device) Clip(y, x, low, high backend.Buffer) {
	features := max(low.Len(), high.Len(), 1)
	d.sweepPacks("clip_forward", lanesOf(y.Len(), y, x), y.Len(), ptr(y), ptr(x), ptr(low), ptr(high), num(features))
}

func (d *device) ClipBackward(dx, dy, x, y backend.Buffer) {
	d.sweepPacks("clip_backward", lanesOf(dx.Len(), dx, dy, x, y), dx.Len(), ptr(dx), ptr(dy), ptr(x), ptr(y))
}

func (d *device) Standardize(op backend.Standardize, y, x backend.Buffer) {
	d.sweepPacks("standardize_forward", lanesOf(y.Len(), y, x), y.Len(), ptr(y), ptr(x),
		ptr(op.Mean), ptr(op.Precision), num(op.Mean.Len()), standardLimit(op.Clip))
}

func (d *device) StandardizeBackward(op backend.Standardize, dx, dy, x backend.Buffer) {
	if op.Clip == 0 {
		x = dy // nothing was clipped, so the caller need not have kept x
	}
	d.sweepPacks("standardize_backward", lanesOf(dx.Len(), dx, dy, x), dx.Len(), ptr(dx), ptr(dy), ptr(x),
		ptr(op.Mean), ptr(op.Precision), num(op.Mean.Len()), standardLimit(op.Clip))
}

func standardLimit(clip float64) arg {
	if clip == 0 {
		clip = math.Inf(1)
	}
	return number(clip)
}
