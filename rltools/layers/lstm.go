package layers

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
)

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
