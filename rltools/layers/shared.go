package layers

import (
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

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
