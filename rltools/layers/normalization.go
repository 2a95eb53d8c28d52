package layers

import (
	"cmp"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Standardize is y = (x - mean)·precision on the last axis. "mean" starts at 0 and "precision",
// which is 1/std, at 1; a precision of 0 means "only subtract". No optimizer changes them:
// set them, or call the model's UpdateStatistics.
type Standardize struct {
	// Clip, unless 0, keeps y within ±Clip.
	Clip float64 `json:"clip"`
}

// Kind implements rltools.Layer.
func (Standardize) Kind() string { return "standardize" }

func (l Standardize) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	s.NotNegative("clip", l.Clip)
	s.Vector("mean", rltools.CategoryConstant, constant(0), x.Features())
	s.Vector("precision", rltools.CategoryConstant, constant(1), x.Features())
	s.ZeroMeansOne()
	return s.Node(graph.Standardize{Clip: l.Clip}, x.Shape, x)
}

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
