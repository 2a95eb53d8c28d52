package checkpoint

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/tree"
	"hyperdrone/rltools/layers"
)

// export arranges a model as RLtools' groups. It carries on after a problem, to report them all.
type export struct {
	*contents
	// nodes has the graph's nodes by path. Only layers that lower to several put more than one there.
	nodes    map[string][]graph.Node
	problems []string
	// steps is the length of the example.
	steps int
	// folded has the parameters that replace the model's, by name.
	folded map[string]rltools.Tensor
	// These are groups written so far.
	lastMLP      *tree.Node
	ordinaryGRUs []*tree.Node
}

func newExport(c *contents, g *graph.Graph) *export {
	e := &export{contents: c, nodes: map[string][]graph.Node{}, steps: exampleSteps(g), folded: map[string]rltools.Tensor{}}
	for _, node := range g.Nodes {
		e.nodes[node.Path] = append(e.nodes[node.Path], node)
	}
	return e
}

// link is a layer of a chain, and the prefix of its parameters.
type link struct {
	layer rltools.Layer
	path  string
}

func (e *export) refuse(l link, format string, args ...any) {
	e.problems = append(e.problems, graph.Describe(l.path, l.layer.Kind())+": "+fmt.Sprintf(format, args...))
}

// input returns the shape that a layer of one node takes.
func (e *export) input(l link) []int { return e.nodes[l.path][0].Inputs[0].Shape }

func set(n *tree.Node, name string, value any) {
	if n.Attributes == nil {
		n.Attributes = map[string]string{}
	}
	n.Attributes[name] = fmt.Sprint(value)
}

// group writes any layer into n. in has its inputs' shapes if they are the model's own, or is nil.
func (e *export) group(n *tree.Node, layer rltools.Layer, path string, in [][]int) {
	chain := e.unroll(nil, link{layer, path})
	if len(chain) == 0 {
		e.refuse(link{layer, path}, "RLtools has no layer that passes its input on unchanged")
		return
	}
	if _, isChain := layer.(layers.Sequential); len(chain) == 1 && (!isChain || agentsOf(layer) != nil) {
		e.layer(n, chain[0], in)
		return
	}
	set(n, "type", "sequential")
	for i, l := range chain {
		e.layer(n.Add("layers").Add(strconv.Itoa(i)), l, in)
		in = nil
	}
}

// unroll appends a layer to a chain as the layers that RLtools has for it, if any.
func (e *export) unroll(chain []link, l link) []link {
	inner := func(name string, layer rltools.Layer) { chain = e.unroll(chain, link{layer, graph.Join(l.path, name)}) }
	lowered := func(name string) { inner(name, e.nodes[graph.Join(l.path, name)][0].Layer) }
	switch layer := l.layer.(type) {
	case layers.Sequential:
		if agentsOf(layer) != nil && len(e.input(link{path: graph.Join(l.path, "0")})) == 1 {
			return append(chain, l)
		}
		for i, next := range layer {
			inner(strconv.Itoa(i), next)
		}
	case layers.MLP:
		if len(layer.Hidden) > 0 && slices.Min(layer.Hidden) == slices.Max(layer.Hidden) { // RLtools' has one width
			return append(chain, l)
		}
		for i := range len(layer.Hidden) + 1 {
			lowered(strconv.Itoa(i))
		}
	case layers.ResNet18:
		lowered("stem")
		chain = append(chain, link{e.nodes[l.path][0].Layer, l.path})
		for i := 0; e.nodes[graph.Join(l.path, "blocks."+strconv.Itoa(i))] != nil; i++ {
			inner("blocks."+strconv.Itoa(i), layers.ResNetBlock{}) // written from its convolutions
		}
		chain = append(chain, link{layers.AvgPool2d{}, l.path})
		lowered("head")
	case layers.Activation:
		if layer.Function != rltools.Identity && !fuse(chain, layer.Function) {
			return append(chain, l)
		}
	case layers.ScaleShift, layers.BatchNorm:
		return e.rescale(chain, l)
	case layers.Clip, layers.Standardize:
		return append(chain, e.spellOut(l)...)
	case layers.Flatten:
		if len(chain) > 0 && chain[len(chain)-1].layer.Kind() == "embedding" {
			chain[len(chain)-1].layer = flatEmbedding{chain[len(chain)-1].layer}
		} else if len(e.input(l)) > 1 {
			return append(chain, l)
		}
	default:
		return append(chain, l)
	}
	return chain
}

// flatEmbedding is an Embedding and the Flatten after it.
type flatEmbedding struct{ rltools.Layer }

func (flatEmbedding) Kind() string { return "embedding and flatten" }

// agentsOf returns the model that a layer runs for each agent, if it is what a multi_agent_wrapper becomes.
func agentsOf(layer rltools.Layer) rltools.Layer {
	if chain, ok := layer.(layers.Sequential); ok && len(chain) == 3 && chain[2].Kind() == "flatten" {
		if split, ok := chain[0].(layers.Unflatten); ok && len(split.Shape) == 2 {
			return chain[1]
		}
	}
	return nil
}

func (e *export) parallel(n *tree.Node, l link, p layers.Parallel, in [][]int) {
	inOrder := len(in) == len(p.Branches)
	for i, route := range p.Inputs {
		inOrder = inOrder && slices.Equal(route, []int{i})
	}
	if !inOrder || p.Separate {
		e.refuse(l, "RLtools' gives each branch one of the model's inputs, in order, and joins their outputs")
	}
	set(n, "num_branches", len(p.Branches))
	set(n, "has_head", 0)
	for i, layer := range p.Branches {
		branch := n.Add("branch_" + strconv.Itoa(i))
		if e.group(branch, layer, graph.Join(l.path, strconv.Itoa(i)), nil); inOrder {
			set(branch, "input_shape", strings.ReplaceAll(strings.Trim(graph.Format(e.exampleShape(in[i])), "[]"), " ", ""))
		}
	}
	if p.Head != nil {
		set(n, "has_head", 1)
		e.group(n.Add("head"), p.Head, graph.Join(l.path, "head"), nil)
	}
}
