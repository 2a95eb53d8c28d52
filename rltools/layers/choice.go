package layers

import (
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Softmax is eˣ/Σeˣ on the last axis.
type Softmax struct{}

// ArgMax replaces the last axis with the index of its first largest element, as an axis of size 1.
// A NaN gives NaN. Its gradient is zero.
type ArgMax struct{}

// Kind implements rltools.Layer.
func (Softmax) Kind() string { return "softmax" }

// Kind implements rltools.Layer.
func (ArgMax) Kind() string { return "argmax" }

func (Softmax) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	return s.Node(graph.Softmax{}, x.Shape, x)
}

func (ArgMax) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	if x.Features() > graph.MaxClasses {
		s.Fail(rltools.ErrShape, "expected at most %d features, got %d", graph.MaxClasses, x.Features())
	}
	return s.Node(graph.ArgMax{}, graph.WithFeatures(x, 1), x)
}
