package cuda

import (
	"math"

	"hyperdrone/internal/backend"
)

func (d *device) Adam(op backend.Adam) float64 {
	return d.update("adam_step", &op.Update, lanesOf(4, op.Parameters, op.Gradients, op.M, op.V),
		ptr(op.M), ptr(op.V), number(op.Beta1), number(op.Beta2), number(op.Epsilon), number(op.EpsilonSqrt))
}

func (d *device) SGD(op backend.SGD) float64 {
	return d.update("sgd_step", &op.Update, lanesOf(4, op.Parameters, op.Gradients, op.V), ptr(op.V), number(op.Momentum), flag(op.Nesterov))
}

// update queues the norm and the step that depends on it, and only then waits.
func (d *device) update(kernel string, op *backend.Update, lanes int, args ...arg) (norm float64) {
	table, quads := d.runTable(op.Runs)
	summing, stepping := d.summingGrid(quads), d.gridFor(quads)
	parts, runs := ptr(d.scratch(2*summing.blocks)), num(len(op.Runs))
	d.launch("sum_gradient_squares", dim{summing.blocks}, dim{summing.threads}, num(quads), table, runs, num(lanes), parts, ptr(op.Gradients))
	d.launchAfter(kernel, dim{stepping.blocks}, dim{stepping.threads}, []arg{
		num(quads), table, runs, num(lanes), d.results(1), parts, num(summing.blocks),
		number(op.MaxNorm), number(op.ClipNorm), number(op.Clamp), ptr(op.Parameters), ptr(op.Gradients),
	}, args...)
	return d.await()[0]
}

// runTable uploads a Run of kernels/training.cu for each run, and counts their quads.
func (d *device) runTable(runs []backend.Run) (table arg, quads int) {
	d.runs = d.runs[:0]
	for _, r := range runs {
		d.runs = append(d.runs, uint64(quads), uint64(r.Offset), uint64(r.Length),
			math.Float64bits(r.StepSize), math.Float64bits(r.Decay), math.Float64bits(r.Keep), math.Float64bits(r.VarianceScale))
		quads += pieces(r.Length, 4)
	}
	return d.words(d.runs), quads
}
