package layers

import (
	"cmp"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// SampleAndSquash is the head of a SAC policy. It splits the last axis into [μ | ℓ], clamps ℓ to
// [-20, 2] and gives a = tanh(μ + e^ℓ·ε) with standard normal ε, or tanh μ in evaluation mode.
// A forward pass also keeps, for the model's LogProb,
//
//	log π = Σ(-½ε² - ℓ - ½ln 2π - ln(1 - a² + 1e-6))
type SampleAndSquash struct{}

// Kind implements rltools.Layer.
func (SampleAndSquash) Kind() string { return "sample_and_squash" }

func (SampleAndSquash) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	if x.Features()%2 != 0 {
		s.Fail(rltools.ErrShape, "expected an even number of features, means then log-stds, got %d", x.Features())
	}
	op := graph.Squash{Positions: x.Positions(), Units: x.Features() / 2}
	return s.Node(op, graph.WithFeatures(x, op.Units), x)
}

// TD3Sampling is x + Std·ε clamped to ±1, with standard normal ε, or with none in evaluation mode.
// The gradient is zero where the clamp acts.
type TD3Sampling struct {
	// Std is 0.1 if left out.
	Std float64 `json:"std"`
}

// Kind implements rltools.Layer.
func (TD3Sampling) Kind() string { return "td3_sampling" }

func (l TD3Sampling) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	s.NotNegative("std", l.Std)
	s.Reaches("std", l.Std)
	return s.Node(graph.Perturb{Std: cmp.Or(l.Std, 0.1)}, x.Shape, x)
}
