package layers

import (
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Frozen puts parameters of Layer in rltools.CategoryConstant, which training leaves alone. Gradients
// still reach its input. A frozen batch norm always uses its running statistics, and UpdateStatistics
// passes over a frozen Standardize. Frozen adds nothing to the parameters' names.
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
