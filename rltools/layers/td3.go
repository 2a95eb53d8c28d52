package layers

import (
	"cmp"

	"hyperdrone/internal/graph"
)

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
