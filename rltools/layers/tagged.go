package layers

import (
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Tagged gives tags to the parameters of Layer, for selectors to find. Tags nest and accumulate;
// a parameter without any carries "default". Tagged adds nothing to the parameters' names.
type Tagged struct {
	Layer rltools.Layer `json:"layer"`
	Tags  []string      `json:"tags"`
}

// Kind implements rltools.Layer.
func (Tagged) Kind() string { return "tagged" }

const maxTagBytes = 256

func (t Tagged) lowerAll(s *graph.Scope, in []graph.Value) []graph.Value {
	if len(t.Tags) == 0 || slices.Contains(t.Tags, "") || len(s.Tags)+len(t.Tags) > graph.MaxTags {
		s.Fail(rltools.ErrArgument, "expected 1 to %d tags, none of them empty", graph.MaxTags)
	}
	for _, tag := range t.Tags {
		if len(tag) > maxTagBytes {
			s.Fail(rltools.ErrArgument, "expected tags of at most %d bytes, got one of %d", maxTagBytes, len(tag))
		}
	}
	s.Tags = slices.Concat(s.Tags, t.Tags)
	return s.LowerAll("", t.Layer, in...)
}
