package graph

import "slices"

// Prune returns a graph with the same results, without the nodes and parameters that cannot affect them:
// what only leads to a Constant, and the branches of a Concatenate that a later Slice discards.
// Parameters keep their names. It returns g itself if there is nothing to drop.
func Prune(g *Graph) *Graph {
	needed := neededFeatures(g)
	if !slices.ContainsFunc(g.Nodes, func(n Node) bool { return needed[n.Output.ID] == nil }) {
		return g
	}
	pruned := *g
	pruned.Nodes, pruned.Widths = slices.Clone(g.Nodes), slices.Clone(g.Widths)
	p := pruner{needed: needed, values: make([]Value, len(g.Widths)), present: make([][]bool, len(g.Widths))}
	for _, in := range g.Inputs {
		p.values[in.ID], p.present[in.ID] = in, everyFeature(in)
	}
	for n, node := range g.Nodes {
		if id := node.Output.ID; needed[id] != nil {
			pruned.Nodes[n] = p.narrowed(node)
			pruned.Widths[id] = pruned.Nodes[n].Output.Width()
		}
	}
	return pruned.Needed()
}

// neededFeatures says, for each value, which features can affect the output. It is nil where none can.
func neededFeatures(g *Graph) [][]bool {
	needed := make([][]bool, len(g.Widths))
	need := func(v Value, start int, features []bool) {
		if !slices.Contains(features, true) {
			return
		}
		if needed[v.ID] == nil {
			needed[v.ID] = make([]bool, v.Features())
		}
		for i, wanted := range features {
			needed[v.ID][start+i] = needed[v.ID][start+i] || wanted
		}
	}
	need(g.Output, 0, everyFeature(g.Output))
	for _, node := range slices.Backward(g.Nodes) {
		wanted := needed[node.Output.ID]
		if wanted == nil {
			continue
		}
		for _, in := range node.Inputs {
			switch op := node.Op.(type) {
			case Constant:
			case Slice:
				need(in, op.Start, wanted)
			case Concatenate:
				need(in, 0, wanted[:in.Features()])
				wanted = wanted[in.Features():]
			default:
				if featureByFeature(node) {
					need(in, 0, wanted)
				} else {
					need(in, 0, everyFeature(in))
				}
			}
		}
	}
	return needed
}

// featureByFeature reports whether a node treats all features separately and in the same way, so that
// it can take fewer.
func featureByFeature(node Node) bool {
	switch node.Op.(type) {
	case Activate, Reshape:
		return node.Inputs[0].Features() == node.Output.Features()
	default:
		return false
	}
}

func everyFeature(v Value) []bool { return slices.Repeat([]bool{true}, v.Features()) }

// pruner has an entry for each value in its slices.
type pruner struct {
	needed [][]bool
	// present says which of a value's features are in the narrower value that stands for it.
	present [][]bool
	values  []Value
}

// narrowed returns a node that no longer reads the values that are not needed.
func (p *pruner) narrowed(node Node) Node {
	old, present := node.Output, everyFeature(node.Output)
	var inputs []Value
	for _, in := range node.Inputs {
		inputs = append(inputs, p.values[in.ID])
	}
	switch op := node.Op.(type) {
	case Constant: // It reads an input only for the number of rows.
		if slices.ContainsFunc(node.Inputs, func(in Value) bool { return p.present[in.ID] == nil }) {
			inputs = []Value{p.values[0]}
		}
	case Slice:
		source := p.present[node.Inputs[0].ID]
		present = source[op.Start:op.Stop]
		node.Op = Slice{Start: countTrue(source[:op.Start]), Stop: countTrue(source[:op.Stop])}
	case Concatenate:
		inputs, present = nil, nil
		for _, in := range node.Inputs {
			if slices.Contains(p.needed[old.ID][len(present):][:in.Features()], true) {
				inputs, present = append(inputs, p.values[in.ID]), append(present, p.present[in.ID]...)
			} else {
				present = append(present, make([]bool, in.Features())...)
			}
		}
		if len(inputs) == 1 {
			node.Op = Reshape{}
		}
	default:
		if featureByFeature(node) {
			present = p.present[node.Inputs[0].ID]
		}
	}
	node.Inputs, node.Output = inputs, Value{old.ID, WithFeatures(old, countTrue(present))}
	p.values[old.ID], p.present[old.ID] = node.Output, present
	return node
}

func countTrue(flags []bool) (n int) {
	for _, flag := range flags {
		if flag {
			n++
		}
	}
	return n
}
