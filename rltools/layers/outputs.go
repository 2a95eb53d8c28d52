package layers

import (
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Select keeps some of Layer's outputs, in the order of Outputs, which counts from 0. The model has none of
// the layers and parameters that only the others need. Select adds nothing to the parameters' names.
type Select struct {
	Layer   rltools.Layer `json:"layer"`
	Outputs []int         `json:"outputs"`
	// AsTuple, around a whole model, has Python give and take a tuple even for one output.
	AsTuple bool `json:"as_tuple,omitzero"`
}

// Kind implements rltools.Layer.
func (Select) Kind() string { return "select" }

func (l Select) lowerAll(s *graph.Scope, in []graph.Value) []graph.Value {
	all := s.LowerAll("", l.Layer, in...)
	s.Drop(all...)
	return pick(s, "outputs", all, l.Outputs)
}

// pick returns the values of the given numbers. name is the setting that holds those.
func pick(s *graph.Scope, name string, values []graph.Value, numbers []int) []graph.Value {
	if len(numbers) == 0 || slices.Min(numbers) < 0 || slices.Max(numbers) >= len(values) {
		s.Fail(rltools.ErrArgument, "%s: expected at least one number from 0 to %d, got %s", name, len(values)-1, graph.Format(numbers))
	}
	picked := make([]graph.Value, len(numbers))
	for i, number := range numbers {
		picked[i] = values[number]
	}
	return picked
}

// join returns the one value that a model computes, which must be a node's.
func join(s *graph.Scope, outputs []graph.Value, inputs int) graph.Value {
	if len(outputs) == 1 {
		if outputs[0].ID < inputs {
			outputs[0] = s.Lower("", Activation{}, outputs[0])
		}
		return outputs[0]
	}
	flat := slices.Clone(outputs)
	for i, v := range flat {
		if len(v.Shape) > 1 {
			flat[i] = s.Lower("", Flatten{}, v)
		}
	}
	return s.Lower("", Concatenate{}, flat...)
}
