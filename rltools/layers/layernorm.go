package layers

import (
	"cmp"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// LayerNorm is γ(x - μ)/√(v + Epsilon) + β, with the mean and the biased variance of the last axis,
// and "gamma" and "beta" [features].
type LayerNorm struct {
	// Epsilon is 1e-5 if left out.
	Epsilon float64 `json:"eps"`
}

// Kind implements rltools.Layer.
func (LayerNorm) Kind() string { return "layer_norm" }

func (l LayerNorm) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	s.NotNegative("eps", l.Epsilon)
	declareScaling(s, x.Features())
	return normalize(s, x, graph.LayerNorm, l.Epsilon)
}

func declareScaling(s *graph.Scope, channels int) {
	s.Vector("gamma", rltools.CategoryWeights, constant(1), channels)
	s.Vector("beta", rltools.CategoryBiases, nil, channels)
}

func normalize(s *graph.Scope, x graph.Value, norm graph.Norm, epsilon float64) graph.Value {
	op := graph.Normalize{Positions: x.Positions(), Features: x.Features(), Norm: norm, Epsilon: cmp.Or(epsilon, backend.DefaultEpsilon)}
	return s.Node(op, x.Shape, x)
}
