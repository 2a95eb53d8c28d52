package cpu

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

func (d *device[T]) Blend(y backend.Buffer, a float64, x backend.Buffer, b float64) {
	d.kernels.Blend(backend.Host[T](y), operand[T](x, y.Len()), T(a), T(b))
}

func (d *device[T]) BlendFactors(y backend.Buffer, a float64, x backend.Buffer, b float64) {
	out := backend.Host[T](y)
	for i, v := range operand[T](x, len(out)) {
		if v != 0 || out[i] != 0 {
			out[i] = T(a)*orOne(v) + T(b)*orOne(out[i])
		}
	}
}

func (d *device[T]) Activate(f rltools.Activation, y, x backend.Buffer) {
	out, in := backend.Host[T](y), operand[T](x, y.Len())
	for ; len(out) > pollElements; out, in = out[pollElements:], in[pollElements:] {
		d.watch.Poll()
		d.kernels.Activate[f](out[:pollElements], in[:pollElements])
	}
	d.kernels.Activate[f](out, in)
}

func (d *device[T]) ActivateBackward(f rltools.Activation, dx, dy, saved backend.Buffer) {
	if f == rltools.Identity {
		saved = dy // the caller need not have kept anything
	}
	d.flat.each = elementwise[T]{activation: f, a: operand[T](dy, dx.Len()), b: operand[T](saved, dx.Len())}
	d.spread((*activatingBackward[T])(&d.flat), backend.Host[T](dx))
}

func (d *device[T]) Add(f rltools.Activation, y, pre, a, b backend.Buffer) {
	if pre.Empty() {
		pre = y
	}
	d.flat.each = elementwise[T]{activation: f, a: operand[T](a, y.Len()), b: operand[T](b, y.Len()), sums: operand[T](pre, y.Len())}
	d.spread((*adding[T])(&d.flat), backend.Host[T](y))
}

func (d *device[T]) Multiply(y, a, b backend.Buffer, scale float64) {
	out := backend.Host[T](y)
	left, right, factor := operand[T](a, len(out)), operand[T](b, len(out)), T(scale)
	for i := range out {
		out[i] = left[i] * right[i] * factor
	}
}

func (d *device[T]) Divide(y, a, b backend.Buffer) {
	out := backend.Host[T](y)
	left, right := operand[T](a, len(out)), operand[T](b, len(out))
	for i := range out {
		out[i] = left[i] / right[i]
	}
}

func (d *device[T]) ScaleShift(y, x, scale, shift backend.Buffer) {
	n := scale.Len()
	if len(d.zeros) < n {
		d.zeros = memory.Aligned[T](n)
	}
	terms := &d.zeros[0]
	if !shift.Empty() {
		terms = backend.First[T](shift, n)
	}
	d.kernels.RescaleColumns(kernel.Rescale[T]{
		Rows: y.Len() / n, Columns: n, Y: backend.First[T](y, y.Len()), X: backend.First[T](x, y.Len()),
		Centre: &d.zeros[0], Scale: backend.First[T](scale, n), Shift: terms,
	})
}

func (d *device[T]) Clip(y, x, low, high backend.Buffer) {
	out, in, lows, highs := backend.Host[T](y), operand[T](x, y.Len()), backend.Host[T](low), backend.Host[T](high)
	copy(out, in)
	for row := 0; len(lows)+len(highs) > 0 && row < len(out); row += max(len(lows), len(highs)) {
		for j, bound := range lows {
			out[row+j] = max(out[row+j], bound)
		}
		for j, bound := range highs {
			out[row+j] = min(out[row+j], bound)
		}
	}
}

func (d *device[T]) ClipBackward(dx, dy, x, y backend.Buffer) {
	out, before, after := backend.Host[T](dx), operand[T](x, dx.Len()), operand[T](y, dx.Len())
	for i, g := range operand[T](dy, len(out)) {
		if before[i] < after[i] || before[i] > after[i] {
			g = 0
		}
		out[i] = g
	}
}

func (d *device[T]) Standardize(op backend.Standardize, y, x backend.Buffer) {
	mean := backend.Host[T](op.Mean)
	precision, clip := operand[T](op.Precision, len(mean)), T(op.Clip)
	out, in := backend.Host[T](y), operand[T](x, y.Len())
	for row := 0; row < len(out); row += len(mean) {
		for j, m := range mean {
			v := (in[row+j] - m) * orOne(precision[j])
			if op.Clip > 0 {
				v = min(max(v, -clip), clip)
			}
			out[row+j] = v
		}
	}
}

func (d *device[T]) StandardizeBackward(op backend.Standardize, dx, dy, x backend.Buffer) {
	mean := backend.Host[T](op.Mean)
	precision, clip := operand[T](op.Precision, len(mean)), T(op.Clip)
	out, gradient, in := backend.Host[T](dx), operand[T](dy, dx.Len()), backend.Host[T](x)
	for row := 0; row < len(out); row += len(mean) {
		for j, m := range mean {
			scale := orOne(precision[j])
			g := gradient[row+j] * scale
			if op.Clip > 0 {
				if v := (in[row+j] - m) * scale; v < -clip || v > clip {
					g = 0
				}
			}
			out[row+j] = g
		}
	}
}

func orOne[T rltools.Float](precision T) T {
	if precision == 0 {
		return 1
	}
	return precision
}

func (d *device[T]) RoundBFloat16(y, x backend.Buffer) {
	d.kernels.RoundBFloat16(operand[T](y, x.Len()), backend.Host[T](x))
}
