package cpu

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/parallel"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

const (
	// wideWeights outgrow the second-level cache, and then two cores fetch them faster than one.
	wideWeights = 256 << 10
	// A band has at least bandTerms rows of the weights.
	bandTerms, maxBands = 128, 16
)

// wideRow is one row's product with large weights, in bands of terms. The shape alone decides the
// bands, so the result does not depend on the number of threads.
type wideRow[T rltools.Float] struct {
	kernels    *kernel.Set[T]
	x, weights []T
	sums       []T // [bands, out]
	bands, out int
	room       arena[T]
}

func isWide(op *backend.Affine) bool { return op.In >= 2*bandTerms && op.In*op.Out >= wideWeights }

func (d *device[T]) affineWide(op *backend.Affine) {
	r, y := &d.wideRow, operand[T](op.Y, op.Out)
	r.kernels, r.bands, r.out = d.kernels, min(op.In/bandTerms, maxBands)&^1, op.Out
	if err := r.room.reset(1, r.bands*r.out); err != nil {
		d.note(err)
		return
	}
	r.x, r.weights, r.sums = operand[T](op.X, op.In), operand[T](op.Weights, op.In*op.Out), r.room.take(r.bands*r.out)
	d.note(parallel.For(r.bands, r))
	r.x, r.weights = nil, nil
	d.kernels.Row(&y[0], &d.kernels.Ones[0], &r.sums[0], firstBias[T](op), r.bands, r.out, op.Activation == rltools.ReLU)
	if op.Activation > rltools.ReLU {
		d.kernels.Activate[op.Activation](y, y)
	}
}

func (r *wideRow[T]) Run(band int) {
	from, to := len(r.x)*band/r.bands, len(r.x)*(band+1)/r.bands
	r.kernels.Row(&r.sums[band*r.out], &r.x[from], &r.weights[from*r.out], nil, to-from, r.out, false)
}
