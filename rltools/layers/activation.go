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
