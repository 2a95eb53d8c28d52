package layers

import (
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Multiply is a·b on each element, for two inputs of one shape.
type Multiply struct{}

// Divide is a/b on each element, for two inputs of one shape. A zero in b gives an infinity or NaN.
type Divide struct{}

// Kind implements rltools.Layer.
func (Multiply) Kind() string { return "multiply" }

// Kind implements rltools.Layer.
func (Divide) Kind() string { return "divide" }

// commonShape returns the shape of the two inputs of a layer that combines them element by element.
func commonShape(s *graph.Scope, verb string, in []graph.Value) []int {
	if len(in) != 2 {
		s.Fail(rltools.ErrShape, "expected 2 inputs, got %d", len(in))
	}
	if !slices.Equal(in[0].Shape, in[1].Shape) {
		s.Fail(rltools.ErrShape, "cannot %s %s and %s", verb, graph.Format(in[0].Shape), graph.Format(in[1].Shape))
	}
	return in[0].Shape
}

func (Multiply) lower(s *graph.Scope, in []graph.Value) graph.Value {
	return s.Node(graph.Binary{Operator: graph.Multiply}, commonShape(s, "multiply", in), in...)
}

func (Divide) lower(s *graph.Scope, in []graph.Value) graph.Value {
	return s.Node(graph.Binary{Operator: graph.Divide}, commonShape(s, "divide", in), in...)
}
