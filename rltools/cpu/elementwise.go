package cpu

import (
	"hyperdrone/rltools"
	"hyperdrone/rltools/internal/backend"
)

func (d *device[T]) Blend(y backend.Buffer, a float64, x backend.Buffer, b float64) {
	d.kernels.Blend(backend.Host[T](y), operand[T](x, y.Len()), T(a), T(b))
}

func (d *device[T]) Activate(f rltools.Activation, y, x backend.Buffer) {
	d.kernels.Activate[f](backend.Host[T](y), operand[T](x, y.Len()))
}

func (d *device[T]) ActivateBackward(f rltools.Activation, dx, dy, saved backend.Buffer) {
	if f == rltools.Identity {
		saved = dy // the caller need not have kept anything
	}
	d.kernels.ActivateBackward[f](backend.Host[T](dx), operand[T](dy, dx.Len()), operand[T](saved, dx.Len()))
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
