package layers

import (
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Scan runs a GRU or an LSTM along the first axis of its input, [steps, n] to [steps, units], such as
// a window of past observations. Each row starts from the initial state on every call, so Scan does
// not make a model recurrent. It adds nothing to the names of Layer's parameters.
type Scan struct {
	Layer rltools.Layer `json:"layer"`
}

// Kind implements rltools.Layer.
func (Scan) Kind() string { return "scan" }

func (l Scan) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	if len(x.Shape) != 2 {
		s.Fail(rltools.ErrShape, "expected an input of shape [steps, features], got %s", graph.Format(x.Shape))
	}
	op, step, learns := graph.Scan{Steps: x.Shape[0]}, graph.Value{Shape: x.Shape[1:]}, false
	switch inner := l.Layer.(type) {
	case GRU:
		op.Cell, learns = inner.cell(s, step), inner.LearnInitialState
	case LSTM:
		op.Cell, learns = inner.cell(s, step), inner.LearnInitialState
	default:
		s.Fail(rltools.ErrArgument, "expected a GRU or an LSTM inside it")
	}
	if learns || op.Cell.AutoResetAfter > 0 {
		s.Fail(rltools.ErrArgument, "its layer can have neither learn_initial_state nor auto_reset_after")
	}
	return s.Node(op, []int{op.Steps, op.Cell.Units}, x)
}
