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

// multiplyBands returns each band's sums, or none if there is no working memory.
func (d *device[T]) multiplyBands(op *backend.Affine) (sums []T, bands int) {
	r := &d.wideRow
	r.kernels, r.bands, r.out = d.kernels, min(op.In/bandTerms, maxBands)&^1, op.Out
	if err := r.room.reset(1, r.bands*r.out); err != nil {
		d.note(err)
		return nil, 0
	}
	r.x, r.weights, r.sums = operand[T](op.X, op.In), operand[T](op.Weights, op.In*op.Out), r.room.take(r.bands*r.out)
	d.note(parallel.For(r.bands, r))
	r.x, r.weights = nil, nil
	return r.sums, r.bands
}

func (r *wideRow[T]) Run(band int) {
	from, to := len(r.x)*band/r.bands, len(r.x)*(band+1)/r.bands
	r.kernels.Row(&r.sums[band*r.out], &r.x[from], &r.weights[from*r.out], nil, to-from, r.out, false)
}
