package layers

import (
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Activation applies Function to each element. The zero value passes its input on unchanged.
type Activation struct {
	Function rltools.Activation `json:"function"`
}

// Kind implements rltools.Layer.
func (Activation) Kind() string { return "activation" }

func (l Activation) lower(s *graph.Scope, in []graph.Value) graph.Value {
	return s.Node(graph.Activate{Function: l.Function}, s.One(in).Shape, in...)
}

// Softmax is eˣ/Σeˣ on the last axis.
type Softmax struct {
	// Causal takes [..., rows, features], and gives row i the softmax of its first i+1 features, then zeros.
	Causal bool `json:"causal,omitzero"`
}

// ArgMax replaces the last axis with the index of its first largest element, as an axis of size 1.
// A NaN gives NaN. Its gradient is zero.
type ArgMax struct{}

// Kind implements rltools.Layer.
func (Softmax) Kind() string { return "softmax" }

// Kind implements rltools.Layer.
func (ArgMax) Kind() string { return "argmax" }

func (l Softmax) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x, op := s.One(in), graph.Softmax{}
	if l.Causal {
		if len(x.Shape) < 2 {
			s.Fail(rltools.ErrShape, "causal needs an input [..., rows, features], got %s", graph.Format(x.Shape))
		}
		op.CausalRows = x.Shape[len(x.Shape)-2]
	}
	return s.Node(op, x.Shape, x)
}

func (ArgMax) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	if x.Features() > graph.MaxClasses {
		s.Fail(rltools.ErrShape, "expected at most %d features, got %d", graph.MaxClasses, x.Features())
	}
	return s.Node(graph.ArgMax{}, graph.WithFeatures(x, 1), x)
}
