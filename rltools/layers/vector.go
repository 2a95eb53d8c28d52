package layers

import (
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// LearnedVector ignores its input and gives "values" [Units] for every row. As a branch of a
// Parallel, it is a PPO policy's log-std.
type LearnedVector struct {
	Units   int     `json:"units"`
	Initial float64 `json:"initial"`
}

// Kind implements rltools.Layer.
func (LearnedVector) Kind() string { return "learned_vector" }

func (l LearnedVector) lower(s *graph.Scope, in []graph.Value) graph.Value {
	s.Within("units", l.Units, 1)
	s.Reaches("initial", l.Initial)
	s.Vector("values", rltools.CategoryBiases, constant(l.Initial), l.Units)
	return s.Node(graph.Constant{}, []int{l.Units}, s.One(in))
}
