package layers

import (
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// BatchNorm is γ(x - μ)/√(v + Epsilon) + β for each feature of the last axis, with "gamma", "beta",
// "running_mean" and "running_var" [features]. μ and v are as for NormalizationBatch.
type BatchNorm struct {
	// Epsilon is 1e-5 if left out.
	Epsilon float64 `json:"eps"`
}

// Kind implements rltools.Layer.
func (BatchNorm) Kind() string { return "batch_norm" }

func (l BatchNorm) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	s.NotNegative("eps", l.Epsilon)
	declareBatchNorm(s, x.Features())
	return normalize(s, x, graph.BatchNorm, l.Epsilon)
}

// declareBatchNorm declares a node's last parameters.
func declareBatchNorm(s *graph.Scope, channels int) {
	declareScaling(s, channels)
	s.Vector("running_mean", rltools.CategoryConstant, nil, channels)
	s.Vector("running_var", rltools.CategoryConstant, constant(1), channels)
}
