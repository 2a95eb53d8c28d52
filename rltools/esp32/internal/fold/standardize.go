package fold

import (
	"cmp"
	"math"

	"gonum.org/v1/gonum/floats"

	"hyperdrone/internal/graph"
)

const (
	// Folded, a mean that lies n deviations from zero cancels after the products have been rounded,
	// which makes the error up to 1 + n times larger.
	maxFoldedMean = 2
	// Folded weights stay this far within float32's range at both ends.
	maxFoldedScale = 1e18
)

// foldStandardize folds a node into its only reader, if that has a weight matrix and the result stays accurate.
func (p *Program) foldStandardize(n *Node) error {
	readers := p.Readers[n.Output.ID]
	if len(readers) != 1 {
		return nil
	}
	reader, suffix := &p.Nodes[readers[0]], ""
	switch reader.Op.(type) {
	case graph.Affine:
	case graph.Recurrent:
		suffix = "_input"
	default:
		return nil
	}
	mean, precision := n.wide("mean"), n.wide("precision")
	for i := range precision {
		if size := math.Abs(precision[i]); size > maxFoldedScale || size < 1/maxFoldedScale || size*math.Abs(mean[i]) > maxFoldedMean {
			return nil
		}
	}
	weights, biases := reader.wide("weights"+suffix), reader.wide("biases"+suffix)
	if floats.Norm(weights, math.Inf(1)) > maxFoldedScale {
		return nil
	}
	for i := range weights {
		row, column := i/len(mean), i%len(mean)
		weights[i] *= precision[column]
		biases[row] = math.FMA(-weights[i], mean[column], biases[row])
	}
	const remark = ", with standardize folded in"
	n.Op, n.Folded = graph.Reshape{}, true
	return cmp.Or(reader.set("weights"+suffix, remark, weights), reader.set("biases"+suffix, remark, biases))
}
