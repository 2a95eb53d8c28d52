package graph

import "hyperdrone/internal/backend"

// Alone returns a graph of just this node, with a graph input for each of the node's. Its parameters keep
// their names.
func Alone(node Node) *Graph {
	g := &Graph{}
	for i, in := range node.Inputs {
		g.Inputs, g.Widths = append(g.Inputs, Value{i, in.Shape}), append(g.Widths, in.Width())
	}
	for _, p := range node.Parameters {
		p.Offset = g.Size
		g.Parameters, g.Size = append(g.Parameters, p), g.Size+backend.Align(p.Len())
	}
	node.Inputs, node.Parameters, node.Output.ID, node.FeedsIndices = g.Inputs, g.Parameters, len(g.Inputs), false
	g.Nodes, g.Output, g.Widths = []Node{node}, node.Output, append(g.Widths, node.Output.Width())
	g.Outputs = []Value{g.Output}
	return g
}
