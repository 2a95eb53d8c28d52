package layers

import (
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Subtract is a - b on each element. Its inputs are as for Add.
type Subtract struct{}

// Multiply is a·b on each element. Its inputs are as for Add.
type Multiply struct{}

// Divide is a/b on each element. Its inputs are as for Add. A zero in b gives an infinity or NaN.
type Divide struct{}

// Atan2 is the angle of each point (x, y), from -π to π. Its inputs are y and then x, as for Add.
// Its gradient at the origin is 0.
type Atan2 struct{}

// Kind implements rltools.Layer.
func (Subtract) Kind() string { return "subtract" }

// Kind implements rltools.Layer.
func (Multiply) Kind() string { return "multiply" }

// Kind implements rltools.Layer.
func (Divide) Kind() string { return "divide" }

// Kind implements rltools.Layer.
func (Atan2) Kind() string { return "atan2" }

func two(s *graph.Scope, in []graph.Value) (a, b graph.Value) {
	if len(in) != 2 {
		s.Fail(rltools.ErrShape, "expected 2 inputs, got %d", len(in))
	}
	return in[0], in[1]
}

// combine applies op to two inputs of the same shape, after broadcasting a last axis of size 1.
func combine(s *graph.Scope, verb string, op graph.Binary, in []graph.Value) graph.Value {
	a, b := two(s, in)
	switch {
	case slices.Equal(a.Shape, b.Shape):
	case slices.Equal(a.Shape, graph.WithFeatures(b, 1)):
		a = s.Node(graph.Broadcast{}, b.Shape, a)
	case slices.Equal(b.Shape, graph.WithFeatures(a, 1)):
		b = s.Node(graph.Broadcast{}, a.Shape, b)
	default:
		s.Fail(rltools.ErrShape, "cannot %s %s and %s", verb, graph.Format(a.Shape), graph.Format(b.Shape))
	}
	return s.Node(op, a.Shape, a, b)
}

func (Subtract) lower(s *graph.Scope, in []graph.Value) graph.Value {
	return combine(s, "subtract", graph.Binary{Operator: graph.Subtract}, in)
}

func (Multiply) lower(s *graph.Scope, in []graph.Value) graph.Value {
	return combine(s, "multiply", graph.Binary{Operator: graph.Multiply}, in)
}

func (Divide) lower(s *graph.Scope, in []graph.Value) graph.Value {
	return combine(s, "divide", graph.Binary{Operator: graph.Divide}, in)
}

func (Atan2) lower(s *graph.Scope, in []graph.Value) graph.Value {
	return combine(s, "take the angle of", graph.Binary{Operator: graph.Atan2}, in)
}
