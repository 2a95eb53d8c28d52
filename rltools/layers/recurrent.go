package layers

import (
	"math"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// GRU is a gated recurrent unit with PyTorch's equations. With a = Wᵢx + bᵢ and c = Wₕh + bₕ, each
// in blocks r, z, n:
//
//	r = σ(a_r + c_r)   z = σ(a_z + c_z)   n = tanh(a_n + r⊙c_n)   h' = (1-z)⊙n + z⊙h
//
// Its parameters are "weights_input" [3·Units, in], "weights_hidden" [3·Units, Units],
// "biases_input" and "biases_hidden" [3·Units], and "initial_hidden_state" [Units].
type GRU struct {
	Units int `json:"units"`
	// FastTanh uses rltools.FastTanh for tanh, and ½ + ½·FastTanh(x/2) for σ.
	FastTanh bool `json:"fast_tanh"`
	// LearnInitialState gives the initial state the gradient of the first step and of every reset.
	LearnInitialState bool `json:"learn_initial_state"`
	// AutoResetAfter, unless 0, resets a row's state whenever the row has run that many steps.
	AutoResetAfter int `json:"auto_reset_after"`
	// ResetBeforeLinear applies r before the hidden projection: n = tanh(a_n + (Wₕ(r⊙h) + bₕ)_n). That is Keras's
	// reset_after=False and ONNX's linear_before_reset=0. It is slower, and excludes FastTanh.
	ResetBeforeLinear bool `json:"reset_before_linear,omitzero"`
}

// Kind implements rltools.Layer.
func (GRU) Kind() string { return "gru" }

func (g GRU) lower(s *graph.Scope, in []graph.Value) graph.Value {
	return s.Node(g.cell(s, s.One(in)), []int{g.Units}, in...)
}

func (g GRU) cell(s *graph.Scope, x graph.Value) graph.Recurrent {
	op := graph.Recurrent{Cell: backend.GRU, Units: g.Units, AutoResetAfter: g.AutoResetAfter}
	switch {
	case g.FastTanh && g.ResetBeforeLinear:
		s.Fail(rltools.ErrArgument, "fast_tanh cannot be combined with reset_before_linear")
	case g.FastTanh:
		op.Cell = backend.FastGRU
	case g.ResetBeforeLinear:
		op.Cell = backend.ResetBeforeGRU
	}
	return declareCell(s, op, x, g.LearnInitialState)
}

// LSTM is a long short-term memory with PyTorch's equations. With Wᵢx + bᵢ + Wₕh + bₕ in blocks i, f, g, o:
//
//	c' = σ(f)⊙c + σ(i)⊙tanh g   h' = σ(o)⊙tanh c'
//
// Its parameters are a GRU's with four blocks, and "initial_cell_state" [Units].
type LSTM struct {
	Units int `json:"units"`
	// LearnInitialState and AutoResetAfter are as for GRU.
	LearnInitialState bool `json:"learn_initial_state"`
	AutoResetAfter    int  `json:"auto_reset_after"`
}

// Kind implements rltools.Layer.
func (LSTM) Kind() string { return "lstm" }

func (l LSTM) lower(s *graph.Scope, in []graph.Value) graph.Value {
	return s.Node(l.cell(s, s.One(in)), []int{l.Units}, in...)
}

func (l LSTM) cell(s *graph.Scope, x graph.Value) graph.Recurrent {
	return declareCell(s, graph.Recurrent{Cell: backend.LSTM, Units: l.Units, AutoResetAfter: l.AutoResetAfter}, x, l.LearnInitialState)
}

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
