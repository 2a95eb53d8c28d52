package cuda

import "hyperdrone/internal/backend"

func (d *device) Math(f backend.Function, y, x backend.Buffer) {
	d.sweep("math_forward", y.Len(), ptr(y), ptr(x), num(f))
}

func (d *device) MathBackward(f backend.Function, dx, dy, x backend.Buffer) {
	d.sweep("math_backward", dx.Len(), ptr(dx), ptr(dy), ptr(x), num(f))
}

func (d *device) Atan2(y, a, b backend.Buffer) {
	d.sweep("atan2_forward", y.Len(), ptr(y), ptr(a), ptr(b))
}

func (d *device) Atan2Backward(da, db, dy, a, b backend.Buffer) {
	d.sweep("atan2_backward", dy.Len(), ptr(da), ptr(db), ptr(dy), ptr(a), ptr(b))
}

func (d *device) Reduce(r backend.Reduction, y, x backend.Buffer) {
	d.eachRow("reduce_forward", d.teamsFor(y.Len(), x.Len()/y.Len(), 1), ptr(y), ptr(x), num(r))
}

func (d *device) ReduceBackward(r backend.Reduction, dx, dy, x, y backend.Buffer) {
	d.eachRow("reduce_backward", d.teamsFor(dy.Len(), dx.Len()/dy.Len(), 1), ptr(dx), ptr(dy), ptr(x), ptr(y), num(r))
}
