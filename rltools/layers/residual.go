package layers

import (
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Residual is Activation(x + Layer(x)). It adds nothing to the names of Layer's parameters.
type Residual struct {
	Layer      rltools.Layer      `json:"layer"`
	Activation rltools.Activation `json:"activation"`
}

// Add is Activation(a + b), for two inputs of the same shape. Either may instead have a last axis of
// size 1, which is broadcast.
type Add struct {
	Activation rltools.Activation `json:"activation"`
}

// Kind implements rltools.Layer.
func (Residual) Kind() string { return "residual" }

// Kind implements rltools.Layer.
func (Add) Kind() string { return "add" }

func (r Residual) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	y := s.Lower("", r.Layer, x)
	if !slices.Equal(x.Shape, y.Shape) {
		s.Fail(rltools.ErrShape, "its layer must keep the shape %s, but gives %s", graph.Format(x.Shape), graph.Format(y.Shape))
	}
	return s.Lower("", Add{r.Activation}, y, x)
}

func (l Add) lower(s *graph.Scope, in []graph.Value) graph.Value {
	return combine(s, "add", graph.Binary{Operator: graph.Add, Activation: l.Activation}, in)
}
