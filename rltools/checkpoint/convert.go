package checkpoint

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/tree"
	"hyperdrone/rltools/layers"
)

// conversion turns an RLtools actor into a description and its tensors. It continues after a
// problem, to report all of them at once, but its contents are then invalid.
type conversion struct {
	contents
	guesses
	problems []string
	used     map[*tree.Node]bool
	// fastTanh has the setting of each GRU so far.
	fastTanh []bool
}

// source is a layer's place in the file, and the prefix of its parameters in the model.
type source struct {
	*tree.Node
	prefix string
	// in has the shapes of the layer's inputs, or is nil after a problem.
	in [][]int
	// next is the layer that follows in a chain, or nil.
	next *tree.Node
}

func (s source) inner(n *tree.Node, name string, in [][]int) source {
	return source{Node: n, prefix: graph.Join(s.prefix, name), in: in}
}

// convert reads the actor with the given guesses for the settings that the file does not record.
// example may be nil.
func convert(actor *tree.Node, example *Example, answers []int) *conversion {
	c := &conversion{used: map[*tree.Node]bool{}, guesses: guesses{answers: answers}}
	c.tensors = map[string]rltools.Tensor{}
	c.inputShapes, c.example = inputShapes(actor, example)
	c.layer = c.anyLayer(source{Node: actor, in: c.inputShapes})
	if c.inputShapes == nil && c.problems == nil {
		c.fail(actor, "neither its first layers nor an example gives the shape of each input")
	}
	if chain, ok := c.layer.(layers.Sequential); ok && example.reachesClamp() && c.guess(finalClamp) == 1 {
		c.layer = append(chain, layers.TD3Sampling{})
	}
	return c
}

// typeByChild gives the type of a layer that records none, from a child that only this type has.
var typeByChild = [][2]string{
	{"multi_agent_wrapper", "multi_agent_wrapper"}, {"layers", "sequential"}, {"input_layer", "mlp"},
	{"weights_hidden", "gru"}, {"precision", "standardize"}, {"log_alpha", "sample_and_squash"}, {"biases", "dense"},
}

// kindOf returns a layer's type, or "". n may be nil.
func kindOf(n *tree.Node) string {
	if n == nil {
		return ""
	}
	if kind := n.Attributes["type"]; kind != "" {
		return kind
	}
	for _, pair := range typeByChild {
		if n.Find(pair[0]) != nil {
			return pair[1]
		}
	}
	return ""
}

func (c *conversion) anyLayer(s source) rltools.Layer {
	kind := kindOf(s.Node)
	if converter := converters[kind]; converter != nil {
		return converter(c, s)
	}
	c.fail(s.Node, "layer type %.40q is not supported", kind)
	return nil
}

func (c *conversion) fail(n *tree.Node, format string, args ...any) {
	c.problems = append(c.problems, n.Path+": "+fmt.Sprintf(format, args...))
}

// after returns a layer's output shape, as the next layer's input shapes, or nil if it is unknown.
// Mismatches are reported later, when the whole model is checked.
func (c *conversion) after(layer rltools.Layer, in [][]int) [][]int {
	if c.problems != nil || in == nil {
		return nil
	}
	if _, err := layers.Marshal(layer); err != nil {
		return nil
	}
	g, err := layers.Resolve(layer, in)
	if errors.Is(err, rltools.ErrMemory) {
		fault.Abandon(err)
	}
	if err != nil {
		return nil
	}
	return [][]int{g.Output.Shape}
}

// counts parses attributes that are sizes.
func (c *conversion) counts(n *tree.Node, names ...string) []int {
	values := make([]int, len(names))
	for i, name := range names {
		var err error
		if values[i], err = n.Count(name); err != nil {
			c.fail(n, "%v", err)
			break
		}
	}
	return values
}

// parameter copies the parameter of that name and rank into the model, and returns its shape, or
// zeros after a problem.
func (c *conversion) parameter(s source, name string, rank int) []int {
	place := name + "/parameters"
	if bare := s.Find(name); bare != nil && bare.Children == nil { // running statistics have no group
		place = name
	}
	t, err := tensorAt(s.Node, place)
	if err != nil {
		c.problems = append(c.problems, err.Error())
		return make([]int, rank)
	}
	shape := t.Shape()
	if rank == 1 && len(shape) == 2 && shape[0] == 1 { // older files hold vectors as matrices of one row
		shape = shape[1:]
	}
	switch dtype := s.Find(place).Attributes["dtype"]; {
	case len(shape) != rank || t.Len() == 0:
		c.fail(s.Node, "%s: expected a non-empty tensor of rank %d, got shape %s", name, rank, graph.Format(shape))
		return make([]int, rank)
	case dtype != t.DType().String():
		c.fail(s.Node, "%s: expected dtype float32 or float64, got %.40q", name, dtype)
	case t.DType() == rltools.Float64:
		c.DType = rltools.Float64
	}
	c.tensors[graph.Join(s.prefix, name)] = backend.View(backend.Borrow(t), backend.OnHost, shape...)
	c.used[s.Find(place)] = true
	return shape
}

// numbered returns the children of n that are named prefix and a number, in the order of the
// numbers. Since leaving a layer out changes the output, it reports stray layers, and puts a node
// without attributes into each gap.
func (c *conversion) numbered(n *tree.Node, prefix string) []*tree.Node {
	byNumber := map[int]*tree.Node{}
	for _, name := range n.Names() {
		digits, ok := strings.CutPrefix(name, prefix)
		if i, err := strconv.Atoi(digits); ok && err == nil && i >= 0 && strconv.Itoa(i) == digits {
			byNumber[i] = n.Children[name]
		} else if kind := n.Children[name].Attributes["type"]; ok && kind != "" && converters[kind] != nil {
			c.fail(n.Children[name], "this %s layer has no number to place it by", kind)
		}
	}
	var ordered []*tree.Node
	next := 0
	for _, i := range slices.Sorted(maps.Keys(byNumber)) {
		if i != next {
			ordered = append(ordered, &tree.Node{Path: fmt.Sprintf("%s/%s%d", n.Path, prefix, next)})
		}
		ordered, next = append(ordered, byNumber[i]), i+1
	}
	return ordered
}
