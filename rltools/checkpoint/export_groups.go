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
	graph *graph.Graph
	// nodes maps each layer's path to the nodes that it lowers to, usually one.
	nodes    map[string][]graph.Node
	problems []string
	// steps is the length of the example.
	steps int
	// folded has the parameters that replace the model's, by name.
	folded map[string]rltools.Tensor
	// Groups that have been written, and may be added to later.
	lastMLP      *tree.Node
	ordinaryGRUs []*tree.Node
}

func newExport(c *contents, g *graph.Graph) *export {
	e := &export{contents: c, graph: g, nodes: map[string][]graph.Node{}, steps: exampleSteps(g), folded: map[string]rltools.Tensor{}}
	for _, node := range g.Nodes {
		e.nodes[node.Path] = append(e.nodes[node.Path], node)
	}
	return e
}

// link is a layer of a chain: one of RLtools' containers, or else a node.
type link struct {
	// path and kind identify it. RLtools' layer types have the same names as our kinds.
	path, kind string
	container  rltools.Layer
	// node is a copy, so that a following activation can be fused into its Op. For an MLP it is the
	// last layer. It is empty for other containers, and for a layer of several nodes that RLtools
	// lacks.
	node graph.Node
	// diagonal, if set, holds the weights of an Affine that stands in for the node's own operation.
	diagonal *diagonal
}

func linkTo(node graph.Node) link { return link{path: node.Path, kind: node.Kind, node: node} }

// input returns the shape of the node's first input.
func (l link) input() []int { return l.node.Inputs[0].Shape }

func (l link) String() string { return graph.Describe(l.path, l.kind) }

func (e *export) refuse(l link, format string, args ...any) {
	e.problems = append(e.problems, l.String()+": "+fmt.Sprintf(format, args...))
}

// part returns the single-node layer of that name inside l.
func (e *export) part(l link, name string) link { return linkTo(e.nodes[graph.Join(l.path, name)][0]) }

func set(n *tree.Node, name string, value any) {
	if n.Attributes == nil {
		n.Attributes = map[string]string{}
	}
	n.Attributes[name] = fmt.Sprint(value)
}

// group writes any layer into n. in has its inputs' shapes if they are the model's own, or is nil.
func (e *export) group(n *tree.Node, layer rltools.Layer, path string, in [][]int) {
	chain := e.unroll(nil, layer, path)
	if len(chain) == 0 {
		e.refuse(link{path: path, kind: layer.Kind()}, "RLtools has no layer that passes its input on unchanged")
		return
	}
	if _, sequential := layer.(layers.Sequential); len(chain) == 1 && (!sequential || e.wrapsAgents(layer, path)) {
		e.layer(n, chain[0], in)
		return
	}
	set(n, "type", "sequential")
	for i, l := range chain {
		e.layer(n.Add("layers").Add(strconv.Itoa(i)), l, in)
		in = nil
	}
}

// unroll appends a layer to a chain as the layers that RLtools has for it, if any. It takes only the
// grouping from the description.
func (e *export) unroll(chain []link, layer rltools.Layer, path string) []link {
	l := link{path: path, kind: layer.Kind(), container: layer}
	switch layer := layer.(type) {
	case layers.Sequential:
		if e.wrapsAgents(layer, path) {
			return append(chain, l)
		}
		for i, next := range layer {
			chain = e.unroll(chain, next, graph.Join(path, strconv.Itoa(i)))
		}
		return chain
	case layers.MLP:
		if len(layer.Hidden) > 0 && slices.Min(layer.Hidden) == slices.Max(layer.Hidden) { // RLtools' mlp has one hidden width
			l.node = e.part(l, strconv.Itoa(len(layer.Hidden))).node
			return append(chain, l)
		}
		for i := range len(layer.Hidden) + 1 {
			chain = append(chain, e.part(l, strconv.Itoa(i)))
		}
		return chain
	case layers.ResNet18:
		pools := e.nodes[path]
		chain = append(chain, e.part(l, "stem"), linkTo(pools[0]))
		for i := 0; e.nodes[graph.Join(path, "blocks."+strconv.Itoa(i))] != nil; i++ {
			chain = e.unroll(chain, layers.ResNetBlock{}, graph.Join(path, "blocks."+strconv.Itoa(i)))
		}
		return append(chain, linkTo(pools[1]), e.part(l, "head"))
	case layers.Select: // Selecting from a whole model may leave a plain chain.
		if path == "" && isChain(e.graph) {
			for _, node := range e.graph.Nodes {
				chain = e.appendNode(chain, linkTo(node))
			}
			return chain
		}
	case layers.Residual:
		// An imported model holds a learned shift as x + LearnedVector.
		if nodes := e.nodes[path]; len(nodes) == 2 && nodes[0].Op == (graph.Constant{}) && nodes[1].Op == (graph.Binary{Operator: graph.Add}) {
			l = link{path: path, kind: l.kind, node: nodes[0]}
			shift := e.values(l, "values")
			return e.rescale(chain, l, slices.Repeat([]float64{1}, len(shift)), shift)
		}
	case layers.Parallel, layers.ResNetBlock:
		return append(chain, l)
	}
	if nodes := e.nodes[path]; len(nodes) == 1 && nodes[0].Kind == l.kind {
		return e.appendNode(chain, linkTo(nodes[0]))
	}
	return append(chain, link{path: path, kind: l.kind})
}

func isChain(g *graph.Graph) bool {
	return len(g.Inputs) == 1 && !slices.ContainsFunc(g.Nodes, func(n graph.Node) bool { return len(n.Inputs) != 1 })
}

// appendNode adds a node to the chain, folded or rewritten where RLtools needs that. leaf later
// refuses nodes that RLtools still lacks.
func (e *export) appendNode(chain []link, l link) []link {
	switch op := l.node.Op.(type) {
	case graph.Activate:
		if op.Function == rltools.Identity || fuse(chain, op.Function) {
			return chain
		}
	case graph.ScaleShift:
		return e.rescale(chain, l, e.values(l, "scale"), e.values(l, "shift"))
	case graph.Normalize:
		if op.Norm == graph.BatchNorm {
			scale, shift := e.evaluatedNorm(l, op)
			return e.rescale(chain, l, scale, shift)
		}
	case graph.Clip, graph.Standardize:
		return append(chain, e.clipAsDense(l)...)
	case graph.Reshape:
		if flattens := len(l.node.Output.Shape) == 1; flattens && len(chain) > 0 && chain[len(chain)-1].kind == "embedding" {
			chain[len(chain)-1].kind = flatEmbedding
			return chain
		} else if flattens && len(l.input()) == 1 {
			return chain
		}
	}
	return append(chain, l)
}

// flatEmbedding is the kind of an Embedding and the Flatten after it.
const flatEmbedding = "embedding and flatten"

// wrapsAgents reports whether a layer is what a multi_agent_wrapper becomes: it splits a vector into one
// row for each agent, runs a model and flattens the result.
func (e *export) wrapsAgents(layer rltools.Layer, path string) bool {
	chain, ok := layer.(layers.Sequential)
	if !ok || len(chain) != 3 || chain[0].Kind() != "unflatten" || chain[2].Kind() != "flatten" {
		return false
	}
	split := e.part(link{path: path}, "0")
	return len(split.input()) == 1 && len(split.node.Output.Shape) == 2
}

func (e *export) parallel(n *tree.Node, l link, p layers.Parallel, in [][]int) {
	inOrder := len(in) == len(p.Branches)
	for i, route := range p.Inputs {
		inOrder = inOrder && slices.Equal(route, []int{i})
	}
	if !inOrder || p.Separate {
		e.refuse(l, "in RLtools, this layer gives each branch one of the model's inputs, in order, and joins their outputs")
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
