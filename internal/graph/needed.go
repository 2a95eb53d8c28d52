package graph

import (
	"slices"

	"hyperdrone/internal/backend"
)

// Needed returns a graph without the nodes and parameters that Output does not depend on, and with Unused
// filled in. Values and offsets are numbered again; inputs and names stay.
func (g *Graph) Needed() *Graph {
	needed, indices, offsets := make([]bool, len(g.Widths)), make([]bool, len(g.Widths)), map[int]int{}
	needed[g.Output.ID] = true
	for _, node := range slices.Backward(g.Nodes) {
		if id := node.Output.ID; needed[id] {
			_, gathers := node.Op.(Gather)
			for _, in := range node.Inputs {
				needed[in.ID], indices[in.ID] = true, indices[in.ID] || indices[id] || gathers
			}
			for _, p := range node.Parameters {
				offsets[p.Offset] = 0
			}
		}
	}
	kept := &Graph{Inputs: g.Inputs, BeyondFloat32: g.BeyondFloat32}
	for _, p := range g.Parameters {
		if _, used := offsets[p.Offset]; used {
			offsets[p.Offset], p.Offset = kept.Size, kept.Size
			kept.Parameters, kept.Size = append(kept.Parameters, p), kept.Size+backend.Align(p.Len())
		}
	}
	ids := make([]int, len(g.Widths))
	for id, width := range g.Widths {
		if id < len(g.Inputs) && !needed[id] {
			kept.Unused = append(kept.Unused, id)
		}
		if id < len(g.Inputs) || needed[id] {
			ids[id], kept.Widths = len(kept.Widths), append(kept.Widths, width)
		}
	}
	renumber := func(values ...Value) []Value {
		values = slices.Clone(values)
		for i := range values {
			values[i].ID = ids[values[i].ID]
		}
		return values
	}
	for _, node := range g.Nodes {
		if needed[node.Output.ID] {
			node.FeedsIndices, node.LayerInputs = indices[node.Output.ID], renumber(node.LayerInputs...)
			node.Inputs, node.Output, node.Parameters = renumber(node.Inputs...), renumber(node.Output)[0], slices.Clone(node.Parameters)
			for i := range node.Parameters {
				node.Parameters[i].Offset = offsets[node.Parameters[i].Offset]
			}
			kept.Nodes = append(kept.Nodes, node)
		}
	}
	kept.Outputs, kept.Output = renumber(g.Outputs...), renumber(g.Output)[0]
	return kept
}
