package layers

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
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
	// AutoResetAfter, unless 0, starts a row afresh whenever it has run that many steps.
	AutoResetAfter int `json:"auto_reset_after"`
}

// Kind implements rltools.Layer.
func (GRU) Kind() string { return "gru" }

func (g GRU) lower(s *graph.Scope, in []graph.Value) graph.Value {
	return s.Node(g.cell(s, s.One(in)), []int{g.Units}, in...)
}

func (g GRU) cell(s *graph.Scope, x graph.Value) graph.Recurrent {
	op := graph.Recurrent{Cell: backend.GRU, Units: g.Units, AutoResetAfter: g.AutoResetAfter}
	if g.FastTanh {
		op.Cell = backend.FastGRU
	}
	return declareCell(s, op, x, g.LearnInitialState)
}
