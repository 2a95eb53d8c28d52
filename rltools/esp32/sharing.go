package esp32

import (
	"slices"

	"hyperdrone/internal/graph"
)

// readers lists, for each value, the nodes that read it, in order.
func readers(g *graph.Graph) [][]int {
	list := make([][]int, len(g.Widths))
	for index, node := range g.Nodes {
		for _, v := range node.Inputs {
			list[v.ID] = append(list[v.ID], index)
		}
	}
	return list
}

// alias makes the output a name for the first input's floats from start on.
func (e *emitter) alias(start int) {
	v := e.node.Inputs[0]
	source := e.values[v.ID]
	if source.owner().isInput && e.node.Output.ID == e.graph.Output.ID {
		// The result must lie in scratch, since the caller's output may overlap the input.
		e.run("copy", e.out, plus(e.in[0], start), e.out.size)
		return
	}
	if source.isInput {
		start += e.inputOffset(v.ID)
	}
	e.out.placeIn(source, start)
	if e.out.within.isInput {
		e.buffers = slices.DeleteFunc(e.buffers, func(b *buffer) bool { return b == e.out }) // it needs no offset
	}
	e.step.add("/* Nothing moves: it lies at %s. */", e.out)
}

// overwriteInput puts the output in the place of an input that nothing reads later, if there is
// one. The node must cope with an output that is exactly one of its inputs.
func (e *emitter) overwriteInput() bool {
	for i, v := range e.node.Inputs {
		source := e.values[v.ID]
		overlaps := func(other graph.Value) bool { return e.values[other.ID].owner() == source.owner() }
		others := slices.Delete(slices.Clone(e.node.Inputs), i, i+1)
		if e.expires(source.owner()) && !slices.ContainsFunc(others, overlaps) {
			e.out.placeIn(source, 0)
			return true
		}
	}
	return false
}

// takeInput makes the output start out as the only input.
func (e *emitter) takeInput() {
	if !e.overwriteInput() {
		e.run("copy", e.out, e.in[0], e.out.size)
	}
}

// expires reports scratch in which no value is needed after this node.
func (e *emitter) expires(owner *buffer) bool {
	if owner.isInput || owner.last > e.index {
		return false
	}
	for id, b := range e.values {
		if r := e.readers[id]; b.owner() == owner && len(r) > 0 && r[len(r)-1] > e.index {
			return false
		}
	}
	return true
}
