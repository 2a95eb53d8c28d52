package esp32

import (
	"math"
	"slices"

	"hyperdrone/internal/graph"
)

const (
	// Folded, a mean that lies n deviations from zero cancels after the products have been rounded,
	// which makes the error up to 1 + n times larger.
	maxFoldedMean = 2
	// Folded weights stay this far within float32's range at both ends.
	maxFoldedScale = 1e18
)

func (e *emitter) standardize(op graph.Standardize) {
	r := inputRange{mean: e.parameter("mean"), precision: e.parameter("precision")}
	for i, precision := range r.precision {
		if precision == 0 {
			r.precision[i] = 1 // only subtract
		}
	}
	if e.fixed != nil {
		e.simulateStandardize(r, op.Clip)
	}
	limit, id := float32(op.Clip), e.node.Inputs[0].ID
	clips := op.Clip > 0 && finite(limit)
	folds, remark := !clips && e.canFold(r), ""
	if folds {
		remark = ", only for the inputs of the self-test"
	}
	if !folds || id < len(e.graph.Inputs) {
		r.meanName, r.precisionName = e.constant("mean", remark, r.mean), e.constant("precision", remark, r.precision)
	}
	if id < len(e.graph.Inputs) {
		e.ranges[id] = r
	}
	if folds {
		e.folded[e.node.Output.ID] = r
		e.step.add("/* Folded into the weights and biases that follow. */")
		e.alias(0)
		return
	}
	e.overwriteInput()
	e.eachPosition(func(y, x string) { e.run("standardize", y, x, r.meanName, r.precisionName, len(r.mean)) })
	if clips {
		e.check("clip", e.out, e.out.size, literal(limit))
	}
}

// canFold reports whether the output goes only to a projection that can take r in and stay accurate.
func (e *emitter) canFold(r inputRange) bool {
	readers := e.readers[e.node.Output.ID]
	if e.options.Precision != "float32" || len(readers) != 1 || !e.rules[readers[0]].projects {
		return false
	}
	for i, precision := range widen(r.precision) {
		if size := math.Abs(precision); size > maxFoldedScale || size < 1/maxFoldedScale || size*math.Abs(float64(r.mean[i])) > maxFoldedMean {
			return false
		}
	}
	weights := e.parameters[e.graph.Nodes[readers[0]].Parameters[0].Name]
	return max(slices.Max(weights), -slices.Min(weights)) <= maxFoldedScale
}

// foldInto makes p take the input of the Standardize layer in place of its output.
func (r inputRange) foldInto(p *projection) {
	for i := range p.weights {
		row, column := i/len(r.mean), i%len(r.mean)
		p.weights[i] *= float64(r.precision[column])
		p.biases[row] = math.FMA(-p.weights[i], float64(r.mean[column]), p.biases[row])
	}
	const remark = ", with standardize folded in"
	p.weightsRemark, p.biasesRemark = p.weightsRemark+remark, p.biasesRemark+remark
}
