package layers

import (
	"strconv"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Sequential is a chain of layers, whose parameters are prefixed "0.", "1." and so on.
// The first layer receives all the inputs, and each other all the outputs of the one before.
type Sequential []rltools.Layer

// Kind implements rltools.Layer.
func (Sequential) Kind() string { return "sequential" }

func (chain Sequential) lowerAll(s *graph.Scope, in []graph.Value) []graph.Value {
	if len(chain) == 0 {
		s.Fail(rltools.ErrArgument, "expected at least one layer")
	}
	for i, layer := range chain {
		in = s.LowerAll(strconv.Itoa(i), layer, in...)
	}
	return in
}
