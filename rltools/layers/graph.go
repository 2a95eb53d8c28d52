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
	// Outputs, which is optional, lists the values to give instead of the last.
	Outputs []int `json:"outputs,omitzero" default:"[]"`
}

// Kind implements rltools.Layer.
func (Graph) Kind() string { return "graph" }

func (g Graph) lowerAll(s *graph.Scope, in []graph.Value) []graph.Value {
	if len(g.Layers) == 0 {
		s.Fail(rltools.ErrArgument, "expected at least one layer")
	}
	if len(g.Inputs) != len(g.Layers) {
		s.Fail(rltools.ErrArgument, "inputs: expected a list for each of %d layers, got %d", len(g.Layers), len(g.Inputs))
	}
	values := slices.Clone(in)
	for i, numbers := range g.Inputs {
		inputs := pick(s, "inputs of layer "+strconv.Itoa(i), values, numbers)
		values = append(values, s.Lower(strconv.Itoa(i), g.Layers[i], inputs...))
	}
	if len(g.Outputs) == 0 {
		return values[len(values)-1:]
	}
	return pick(s, "outputs", values, g.Outputs)
}
