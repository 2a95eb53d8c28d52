package checkpoint

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/tree"
	"hyperdrone/rltools/internal/graph"
)

// conversion turns an RLtools actor into a description and its tensors. It carries on after a
// problem, so that all are reported at once; its contents then mean nothing.
type conversion struct {
	contents
	problems []string
	used     map[*tree.Node]bool
	// fastTanh has a bit for each GRU in the order met, of which grus counts those so far.
	fastTanh int64
	grus     int
}

// source is a layer's place in the file, and the prefix of its parameters in the model.
type source struct {
	*tree.Node
	prefix string
}

func (s source) inner(n *tree.Node, index int) source {
	return source{n, graph.Join(s.prefix, strconv.Itoa(index))}
}

// converted is a layer and, if its parameters tell, the size of its input.
type converted struct {
	layer    rltools.Layer
	features int
}

// convert copies no tensor. example may be nil.
func convert(actor *tree.Node, example *Example, fastTanh int64) *conversion {
	c := &conversion{used: map[*tree.Node]bool{}, fastTanh: fastTanh}
	c.tensors, c.example = map[string]rltools.Tensor{}, example
	top := c.anyLayer(source{Node: actor})
	c.layer = top.layer
	if top.features == 0 && example != nil {
		shape := example.Inputs[0].Shape()
		top.features = shape[len(shape)-1]
	}
	if top.features == 0 && c.problems == nil {
		c.fail(actor, "neither its first layer nor an example gives the size of its input")
	}
	c.inputShapes = [][]int{{top.features}}
	return c
}

func (c *conversion) anyLayer(s source) converted {
	kind := s.Attributes["type"]
	if kind == "" && s.Find("multi_agent_wrapper") != nil {
		kind = "multi_agent_wrapper"
	}
	if converter := converters[kind]; converter != nil {
		return converter(c, s)
	}
	if kind == "" {
		c.fail(s.Node, untyped)
	} else {
		c.fail(s.Node, "layer type %.40q is not supported", kind)
	}
	return converted{}
}

const untyped = "a layer is missing or has no type, as happens with td3_sampling, which is not supported"

func (c *conversion) fail(n *tree.Node, format string, args ...any) {
	c.problems = append(c.problems, n.Path+": "+fmt.Sprintf(format, args...))
}

// parameter takes the parameter of that name and rank, and returns its shape: zeros after a problem.
func (c *conversion) parameter(s source, name string, rank int) []int {
	t, err := tensorAt(s.Node, name+"/parameters")
	if err != nil {
		c.problems = append(c.problems, err.Error())
		return make([]int, rank)
	}
	shape := t.Shape()
	if rank == 1 && len(shape) == 2 && shape[0] == 1 { // older files hold vectors as matrices of one row
		shape = shape[1:]
	}
	if len(shape) != rank || t.Len() == 0 {
		c.fail(s.Node, "%s: expected a non-empty tensor of rank %d, got shape %s", name, rank, graph.Format(shape))
		return make([]int, rank)
	}
	if t.DType() == rltools.Float64 {
		c.dtype, t = rltools.Float64, rltools.NewTensor(t.Float64(), shape...)
	} else {
		t = rltools.NewTensor(t.Float32(), shape...)
	}
	c.tensors[graph.Join(s.prefix, name)], c.used[s.Find(name+"/parameters")] = t, true
	return shape
}

// numbered returns the children of n that are named prefix and a number, in the order of the
// numbers. Since leaving a layer out changes the output, it reports gaps and stray layers.
func (c *conversion) numbered(n *tree.Node, prefix string) []*tree.Node {
	byNumber := map[int]*tree.Node{}
	for _, name := range n.Names() {
		digits, ok := strings.CutPrefix(name, prefix)
		if i, err := strconv.Atoi(digits); ok && err == nil && i >= 0 && strconv.Itoa(i) == digits {
			byNumber[i] = n.Children[name]
		} else if kind := n.Children[name].Attributes["type"]; ok && converters[kind] != nil {
			c.fail(n.Children[name], "this %s layer has no number to place it by", kind)
		}
	}
	var ordered []*tree.Node
	next := 0
	for _, i := range slices.Sorted(maps.Keys(byNumber)) {
		if i != next {
			c.problems = append(c.problems, fmt.Sprintf("%s/%s%d: %s", n.Path, prefix, next, untyped))
		}
		ordered, next = append(ordered, byNumber[i]), i+1
	}
	return ordered
}
