package layers

import (
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Flatten joins all axes but batch and time into one, so an image is read by row, column and channel.
type Flatten struct{}

// Unflatten splits the last axis into Shape.
type Unflatten struct {
	Shape []int `json:"shape"`
}

// Kind implements rltools.Layer.
func (Flatten) Kind() string { return "flatten" }

// Kind implements rltools.Layer.
func (Unflatten) Kind() string { return "unflatten" }

func (Flatten) lower(s *graph.Scope, in []graph.Value) graph.Value {
	return s.Node(graph.Reshape{}, []int{s.One(in).Width()}, in...)
}

func (l Unflatten) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	if n, _ := graph.CountWithin(l.Shape, graph.MaxElements); n != x.Features() || len(l.Shape) == 0 {
		s.Fail(rltools.ErrShape, "cannot split %d features into %s", x.Features(), graph.Format(l.Shape))
	}
	return s.Node(graph.Reshape{}, slices.Concat(x.Shape[:len(x.Shape)-1], l.Shape), x)
}
