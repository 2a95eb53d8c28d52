package fold

import (
	"cmp"
	"math"
	"slices"

	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/reference"
)

// The most that rounding to float32 may move a feature of a float64 model, as a share of its spread.
const (
	// maxInputRounding holds for an input whose spread the model records. Air pressure in pascals, within metres of height, needs 5e-4.
	maxInputRounding = 1e-3
	// maxRounding holds where the spread is a guess, or one of many inner features.
	maxRounding = 5e-3
)

// CheckOffsets refuses a float64 model whose values lie so far from zero that float32 cannot tell
// them apart. The self-test would not notice, since its answers come from rounded inputs and parameters.
func (p *Program) CheckOffsets() error {
	// weighted says, by value, that it has passed through a layer with weights.
	weighted := make([]bool, len(p.Graph.Widths))
	for index, node := range p.Graph.Nodes {
		n := p.unfolded(node)
		inner := slices.ContainsFunc(node.Inputs, func(v graph.Value) bool { return weighted[v.ID] })
		weighted[node.Output.ID] = inner || n.Tensors["weights"] != nil || n.Tensors["weights_input"] != nil
		// The last parameters set the outputs' range, which may lie anywhere.
		hidden := n.Tensors["weights_input"] != nil || slices.ContainsFunc(p.Graph.Nodes[index+1:], hasParameters)
		mean, gains := n.statistics()
		var err error
		switch {
		case !inner && hidden: // a first layer's huge bias can only be there to undo the inputs' offset
			err = cmp.Or(n.checkOffset(mean, gains, maxInputRounding), n.checkOffset("shift", nil, maxRounding),
				n.checkOffset("biases", nil, maxRounding), n.checkOffset("biases_input", nil, maxRounding))
		case !inner:
			err = n.checkOffset(mean, gains, maxInputRounding)
		case hidden:
			err = n.checkOffset(mean, gains, maxRounding)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func hasParameters(node graph.Node) bool { return len(node.Parameters) > 0 }

// statistics returns the name of the mean that the node subtracts, if any, and the reciprocals of the spreads.
func (n *Node) statistics() (mean string, gains []float64) {
	var epsilon float64
	switch op := n.Op.(type) {
	case graph.Standardize:
		return "mean", reference.Widen(n.Tensors["precision"])
	case graph.Normalize:
		epsilon = op.Epsilon
	case graph.Conv:
		epsilon = op.Epsilon
	}
	for _, variance := range reference.Widen(n.Tensors["running_var"]) {
		gains = append(gains, 1/math.Sqrt(variance+epsilon))
	}
	return "running_mean", gains
}

// checkOffset checks one of the node's parameters, if it has it. A gain that is zero or missing counts as 1.
func (n *Node) checkOffset(name string, gains []float64, limit float64) error {
	for i, offset := range reference.Widen(n.Tensors[name]) {
		spread := 1.0
		if gains != nil && gains[i] != 0 {
			spread = 1 / math.Abs(gains[i])
		}
		_, exponent := math.Frexp(offset)
		if rounding := math.Ldexp(reference.Roundoff, exponent-1); offset != 0 && rounding > limit*spread {
			return fault.New(rltools.ErrArgument, "%s: %s[%d] is %g, where the C's float32 rounds by up to %.2g, "+
				"too much for a spread of %.2g; subtract a fixed origin from the inputs before the model, in double, "+
				"and take it out of this parameter too", n.Label, name, i, offset, rounding, spread)
		}
	}
	return nil
}
