package layers

import (
	"slices"
	"strconv"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Sequential is a chain of layers, whose parameters are prefixed "0.", "1." and so on. The first
// layer receives all the inputs, and each later one receives all the outputs of the one before it.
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

// Parallel runs branches side by side and joins their outputs on the last axis. Their parameters are
// prefixed "0.", "1." and so on. With one input, every branch gets it. With several, branch i gets
// input i.
type Parallel struct {
	Branches []rltools.Layer `json:"branches"`
	// Head, which is optional, follows the branches. Its parameters are prefixed "head.".
	Head rltools.Layer `json:"head"`
	// Separate gives Head the outputs as separate inputs, such as a DynamicConv2d's image and kernels.
	// Without a Head, they are several outputs.
	Separate bool `json:"separate"`
	// Inputs, which is optional, lists for each branch the numbers of the inputs that it gets.
	Inputs [][]int `json:"inputs"`
}

// Kind implements rltools.Layer.
func (Parallel) Kind() string { return "parallel" }

func (p Parallel) lowerAll(s *graph.Scope, in []graph.Value) []graph.Value {
	if len(p.Branches) == 0 {
		s.Fail(rltools.ErrArgument, "expected at least one branch")
	}
	var outputs []graph.Value
	for i, inputs := range p.route(s, in) {
		outputs = append(outputs, s.LowerAll(strconv.Itoa(i), p.Branches[i], inputs...)...)
	}
	if !p.Separate {
		outputs = []graph.Value{s.Lower("", Concatenate{}, outputs...)}
	}
	if p.Head == nil {
		return outputs
	}
	return s.LowerAll("head", p.Head, outputs...)
}

// route returns each branch's inputs.
func (p Parallel) route(s *graph.Scope, in []graph.Value) [][]graph.Value {
	routes := make([][]graph.Value, len(p.Branches))
	if len(p.Inputs) == 0 {
		if len(in) != 1 && len(in) != len(routes) {
			s.Fail(rltools.ErrShape, "expected 1 input or one for each of %d branches, got %d", len(routes), len(in))
		}
		for i := range routes {
			routes[i] = []graph.Value{in[i%len(in)]}
		}
		return routes
	}
	if len(p.Inputs) != len(routes) {
		s.Fail(rltools.ErrArgument, "inputs: expected a list for each of %d branches, got %d", len(routes), len(p.Inputs))
	}
	used := make([]bool, len(in))
	for i, numbers := range p.Inputs {
		if len(numbers) == 0 || len(numbers) > graph.MaxInputs || slices.Min(numbers) < 0 || slices.Max(numbers) >= len(in) {
			s.Fail(rltools.ErrArgument, "inputs of branch %d: expected 1 to %d numbers from 0 to %d, got %s",
				i, graph.MaxInputs, len(in)-1, graph.Format(numbers))
		}
		for _, number := range numbers {
			routes[i], used[number] = append(routes[i], in[number]), true
		}
	}
	if unused := slices.Index(used, false); unused >= 0 {
		s.Fail(rltools.ErrArgument, "inputs: no branch gets input %d", unused)
	}
	return routes
}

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
