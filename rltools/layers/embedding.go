package layers

import (
	"math/rand/v2"
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Embedding replaces each index with that row of "weights" [Classes, Units], which start standard
// normal: [n] gives [n, Units]. An index that is not a whole number below Classes is an error.
type Embedding struct {
	Classes int `json:"classes"`
	Units   int `json:"units"`
}

// Kind implements rltools.Layer.
func (Embedding) Kind() string { return "embedding" }

func (l Embedding) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	s.Within("units", l.Units, 1)
	if l.Classes < 1 || l.Classes > graph.MaxClasses {
		s.Fail(rltools.ErrArgument, "classes must be between 1 and %d, got %d", graph.MaxClasses, l.Classes)
	}
	s.Table("weights", func(random *rand.Rand) func() float64 { return random.NormFloat64 }, l.Classes, l.Units)
	return s.Node(graph.Gather{Classes: l.Classes, Units: l.Units}, slices.Concat(x.Shape, []int{l.Units}), x)
}
