package layers

import (
	"math"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// declareCell checks op's settings, declares its parameters and completes it for an input x.
func declareCell(s *graph.Scope, op graph.Recurrent, x graph.Value, learnInitialState bool) graph.Recurrent {
	s.Within("units", op.Units, 1)
	s.Within("auto_reset_after", op.AutoResetAfter, 0)
	if len(x.Shape) != 1 {
		s.Fail(rltools.ErrShape, "expected an input of one axis besides time and batch, got %s", graph.Format(x.Shape))
	}
	op.In = x.Features()
	input, hidden := uniform(1/math.Sqrt(float64(op.In))), uniform(1/math.Sqrt(float64(op.Units)))
	s.Weights("weights_input", input, op.Gates(), op.In)
	s.Vector("biases_input", rltools.CategoryBiases, input, op.Gates())
	s.Weights("weights_hidden", hidden, op.Gates(), op.Units)
	s.Vector("biases_hidden", rltools.CategoryBiases, hidden, op.Gates())
	category := rltools.CategoryConstant
	if learnInitialState {
		category = rltools.CategoryBiases
	}
	for _, part := range op.StateParts() {
		s.Vector("initial_"+part+"_state", category, nil, op.Units)
	}
	return op
}
