package layers

import (
	"slices"
	"strconv"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Graph connects layers in any way without cycles. Values are numbered: the graph's inputs first, then
// one for each layer. The last layer gives the output, and every other layer's value must be used.
// An input of the model may go unused, and its gradient is then zero. The layers' parameters are
// prefixed "0.", "1." and so on.
type Graph struct {
	Layers []rltools.Layer `json:"layers"`
	// Inputs lists for each layer the numbers of the values that it gets, all of them earlier than its own.
	Inputs [][]int `json:"inputs"`
}

// Kind implements rltools.Layer.
func (Graph) Kind() string { return "graph" }

func (g Graph) lower(s *graph.Scope, in []graph.Value) graph.Value {
	if len(g.Layers) == 0 {
		s.Fail(rltools.ErrArgument, "expected at least one layer")
	}
	if len(g.Inputs) != len(g.Layers) {
		s.Fail(rltools.ErrArgument, "inputs: expected a list for each of %d layers, got %d", len(g.Layers), len(g.Inputs))
	}
	values := slices.Clone(in)
	for i, numbers := range g.Inputs {
		if len(numbers) == 0 || slices.Min(numbers) < 0 || slices.Max(numbers) >= len(values) {
			s.Fail(rltools.ErrArgument, "inputs of layer %d: expected at least one number from 0 to %d, got %s",
				i, len(values)-1, graph.Format(numbers))
		}
		inputs := make([]graph.Value, len(numbers))
		for j, number := range numbers {
			inputs[j] = values[number]
		}
		values = append(values, s.Lower(strconv.Itoa(i), g.Layers[i], inputs...))
	}
	return values[len(values)-1]
}
