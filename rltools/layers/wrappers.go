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

// Frozen puts parameters of Layer in rltools.CategoryConstant, which training does not change.
// Gradients still reach its input. A frozen batch norm always uses its running statistics, and
// UpdateStatistics skips a frozen Standardize. Frozen adds nothing to the parameters' names.
type Frozen struct {
	Layer rltools.Layer `json:"layer"`
	// Parameters are named as in a model of Layer alone, such as "biases". Left out, it means all.
	Parameters []string `json:"parameters"`
}

// Kind implements rltools.Layer.
func (Frozen) Kind() string { return "frozen" }

func (f Frozen) lowerAll(s *graph.Scope, in []graph.Value) []graph.Value {
	return s.LowerFrozen(f.Parameters, f.Layer, in...)
}

// Shared gives Layer the same parameters wherever its Key appears, and their gradients add up. The
// layers of one key must be equal. The parameters have the names of the first use and the tags of
// every use. Each use of a recurrent layer has a state of its own. Shared adds nothing to the names.
type Shared struct {
	Layer rltools.Layer `json:"layer"`
	Key   string        `json:"key"`
}

// Kind implements rltools.Layer.
func (Shared) Kind() string { return "shared" }

func (l Shared) lowerAll(s *graph.Scope, in []graph.Value) []graph.Value {
	if l.Key == "" {
		s.Fail(rltools.ErrArgument, "expected a key")
	}
	return s.LowerShared(l.Key, l.Layer, in...)
}
