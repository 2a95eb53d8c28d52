package layers

import (
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Standardize is y = (x - mean)·precision on the last axis. "mean" starts at 0 and "precision",
// which is 1/std, at 1; a precision of 0 means "only subtract". No optimizer changes them:
// set them, or call the model's UpdateStatistics.
type Standardize struct {
	// Clip, unless 0, keeps y within ±Clip.
	Clip float64 `json:"clip"`
}

// Kind implements rltools.Layer.
func (Standardize) Kind() string { return "standardize" }

func (l Standardize) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	s.NotNegative("clip", l.Clip)
	s.Vector("mean", rltools.CategoryConstant, constant(0), x.Features())
	s.Vector("precision", rltools.CategoryConstant, constant(1), x.Features())
	s.ZeroMeansOne()
	return s.Node(graph.Standardize{Clip: l.Clip}, x.Shape, x)
}
