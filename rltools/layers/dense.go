package layers

import (
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Dense is y = Activation(x·Wᵀ + b) on the last axis, with "weights" [Units, in] and "biases" [Units].
type Dense struct {
	Units      int                `json:"units"`
	Activation rltools.Activation `json:"activation"`
	Init       Init               `json:"init"`
	// Gain multiplies the initial weights; 0 means 1.
	Gain float64 `json:"gain"`
}

// Kind implements rltools.Layer.
func (Dense) Kind() string { return "dense" }

func (d Dense) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	s.Within("units", d.Units, 1)
	declareAffine(s, d.Init, d.Gain, d.Units, x.Features())
	op := graph.Affine{Positions: x.Positions(), In: x.Features(), Out: d.Units, Activation: d.Activation}
	return s.Node(op, graph.WithFeatures(x, d.Units), x)
}
