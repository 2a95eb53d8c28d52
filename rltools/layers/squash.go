package layers

import (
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
