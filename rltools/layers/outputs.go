package layers

import (
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Select keeps only the listed Outputs of Layer, counted from 0, in that order. Layers and parameters that
// only the other outputs need are left out of the model. Select adds nothing to the parameters' names.
type Select struct {
	Layer   rltools.Layer `json:"layer"`
	Outputs []int         `json:"outputs"`
	// AsTuple, when Select is the whole model, makes Python use a tuple even for a single output.
	AsTuple bool `json:"as_tuple,omitzero"`
}

// Kind implements rltools.Layer.
func (Select) Kind() string { return "select" }

func (l Select) lowerAll(s *graph.Scope, in []graph.Value) []graph.Value {
	all := s.LowerAll("", l.Layer, in...)
	s.Drop(all...)
	return pick(s, "outputs", all, l.Outputs)
}

// pick returns the values with the given numbers. name is the setting to mention in an error.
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

// join combines a model's outputs into one value, which must come from a node and not be an input itself.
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
