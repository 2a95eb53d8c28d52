package cuda

import "hyperdrone/internal/backend"

func (d *device) Transpose(op backend.Transpose, y, x backend.Buffer) {
	w := op.Walk()
	args := [3 + 2*backend.MaxAxes]arg{ptr(y), ptr(x), num(w.Rank)}
	for i, size := range w.Sizes {
		args[3+2*i], args[4+2*i] = num(size), num(w.Strides[i])
	}
	d.sweep("transpose", y.Len(), args[:]...)
}
