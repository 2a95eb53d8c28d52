package cuda

import (
	"math"

	"hyperdrone/internal/backend"
)

// sum launches kernel(n, parts, args...) and returns its total.
func (d *device) sum(kernel string, n int, args ...arg) float64 {
	g := d.summingGrid(n)
	d.launchAfter(kernel, dim{g.blocks}, dim{g.threads}, []arg{num(n), d.results(g.blocks)}, args...)
	return d.awaitTotal()
}

// awaitTotal adds the blocks' parts on the host, which costs less than another launch.
func (d *device) awaitTotal() (total float64) {
	for _, part := range d.await() {
		total += part
	}
	return total
}

func (d *device) SquaredError(gradient, prediction, target backend.Buffer, scale float64) float64 {
	return d.sum("squared_error", prediction.Len(), ptr(gradient), ptr(prediction), ptr(target), number(scale))
}

func (d *device) SumSquares(x backend.Buffer) float64 { return d.sum("sum_squares", x.Len(), ptr(x)) }

func (d *device) SumAbsDifferences(a, b backend.Buffer) float64 {
	return d.sum("sum_abs_differences", a.Len(), ptr(a), ptr(b))
}

// HasNaN relies on squares being unable to cancel, so that only a NaN gives a NaN.
func (d *device) HasNaN(x backend.Buffer) bool { return math.IsNaN(d.SumSquares(x)) }

func (d *device) Huber(op backend.Loss, delta float64) float64 {
	return d.sum("huber", op.Rows*op.Width, ptr(op.Gradient), ptr(op.Prediction), ptr(op.Target), ptr(op.Weights),
		num(op.Width), number(op.Scale), number(delta))
}

func (d *device) CrossEntropy(op backend.Loss) float64 {
	t := d.teamsFor(op.Rows, op.Width, 1)
	d.eachRow("cross_entropy", t, d.results(t.blocks), ptr(op.Gradient), ptr(op.Prediction), ptr(op.Target), ptr(op.Weights), number(op.Scale))
	return d.awaitTotal()
}
