package layers

import (
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Slice keeps the features from Start up to, but not including, Stop. A negative bound counts from
// the end, and a Stop of 0 is the end.
type Slice struct {
	Start int `json:"start"`
	Stop  int `json:"stop"`
}

// Concatenate joins its inputs on the last axis.
type Concatenate struct{}

// Kind implements rltools.Layer.
func (Slice) Kind() string { return "slice" }

// Kind implements rltools.Layer.
func (Concatenate) Kind() string { return "concatenate" }

func (l Slice) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	start, stop := l.Start, l.Stop
	if start < 0 {
		start += x.Features()
	}
	if stop <= 0 {
		stop += x.Features()
	}
	if start < 0 || start >= stop || stop > x.Features() {
		s.Fail(rltools.ErrShape, "features %d to %d are not a part of %d", start, stop, x.Features())
	}
	return s.Node(graph.Slice{Start: start, Stop: stop}, graph.WithFeatures(x, stop-start), x)
}

func (Concatenate) lower(s *graph.Scope, in []graph.Value) graph.Value {
	total := 0
	for _, x := range in {
		if !slices.Equal(graph.WithFeatures(x, 0), graph.WithFeatures(in[0], 0)) {
			s.Fail(rltools.ErrShape, "cannot join %s and %s on the last axis", graph.Format(in[0].Shape), graph.Format(x.Shape))
		}
		total += x.Features()
	}
	return s.Node(graph.Concatenate{}, graph.WithFeatures(in[0], total), in...)
}
