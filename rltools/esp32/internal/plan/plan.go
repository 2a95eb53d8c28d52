// Package plan is the pass of an export that decides where each value is stored. Values share memory where they can,
// and large images are computed in strips, so that they are never stored whole.
package plan

import (
	"fmt"
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/fold"
)

// Plan is the scratch of one step.
type Plan struct {
	// Values is indexed by the graph's value IDs.
	Values []*Buffer
	// Room is kept free for an input, as the self-test and NAME_input_buffer need.
	Room *Buffer
	// Buffers lists those that the C names.
	Buffers []*Buffer
	// Strips are in order.
	Strips []*Strip
	// Arenas lists those in use, after Place.
	Arenas []Arena

	program *fold.Program
}

// New gives each value a buffer. Their offsets wait for Place, since kernels may reserve more.
func New(program *fold.Program) *Plan { return chooseStrips(program) }

func layOut(program *fold.Program, strips []*Strip) *Plan {
	g := program.Graph
	p := &Plan{program: program, Strips: strips}
	// A strip's nodes all run from its first to its last.
	ends, stripOf := make([]int, len(g.Nodes)), make([]*Strip, len(g.Nodes))
	for n := range ends {
		ends[n] = n
	}
	for _, s := range strips {
		for n := s.First; n <= s.Last; n++ {
			ends[n], stripOf[n] = s.Last, s
		}
	}
	add := func(b *Buffer) {
		for _, reader := range program.Readers[len(p.Values)] {
			b.KeepUntil(ends[reader])
		}
		if len(p.Values) == g.Output.ID {
			b.KeepUntil(UntilCommit)
		}
		p.Values = append(p.Values, b)
	}
	p.Room = p.Reserve(Floats, "test_input", g.InputWidth(), 0)
	for _, in := range g.Inputs {
		add(&Buffer{Arena: Floats, Size: in.Width(), within: p.Room, start: program.InputOffset(in.ID), callers: true})
	}
	for n := range program.Nodes {
		node := &program.Nodes[n].Node
		out := &Buffer{Arena: Floats, Name: fmt.Sprintf("node%d_output", n), Size: node.Output.Width(), first: n, last: ends[n]}
		s := stripOf[n]
		if s != nil {
			s.lay(p, n, out)
		} else {
			p.share(node, n, out)
		}
		if !out.callers {
			p.Buffers = append(p.Buffers, out)
		}
		if add(out); s != nil && n == s.Last {
			s.overlay(p)
		}
	}
	return p
}

// share puts a node's output in the memory of an input, if it can lie there.
func (p *Plan) share(node *graph.Node, n int, out *Buffer) {
	source := p.Values[node.Inputs[0].ID]
	if _, carried := node.Op.(graph.Recurrent); carried {
		out.KeepUntil(UntilCommit) // It is the next state.
	}
	// The result must lie in scratch, since the caller's output may overlap the input.
	if start, is := View(node); is && (!source.callers || node.Output.ID != p.program.Graph.Output.ID) {
		out.placeIn(source, start)
		out.IsView = true
		return
	}
	for i, v := range node.Inputs {
		source := p.Values[v.ID]
		overlaps := func(other graph.Value) bool { return p.Values[other.ID].owner() == source.owner() }
		if overwrites(node.Op) && !source.callers && source.owner().last == n &&
			!slices.ContainsFunc(node.Inputs[:i], overlaps) && !slices.ContainsFunc(node.Inputs[i+1:], overlaps) {
			out.placeIn(source, 0)
			out.InPlace = true
			return
		}
	}
}

// View reports whether a node's output is just its input from some start on.
func View(node *graph.Node) (start int, is bool) {
	switch op := node.Op.(type) {
	case graph.Reshape:
		return 0, true
	case graph.Activate:
		return 0, op.Function == rltools.Identity
	case graph.Slice:
		return op.Start, node.Output.Positions() == 1
	case graph.Transpose:
		return 0, op.Of(node.Inputs[0].Shape).Walk().Rank == 1
	}
	return 0, false
}

// overwrites reports whether an operation's kernels allow an output that is exactly one of their inputs.
func overwrites(op graph.Op) bool {
	switch op.(type) {
	case graph.Activate, graph.Clip, graph.Perturb, graph.ScaleShift, graph.Binary, graph.Math, graph.Normalize, graph.Standardize, graph.Softmax:
		return true
	}
	return false
}

// Reserve adds a buffer that lives for one node, unless its last use is moved.
func (p *Plan) Reserve(arena Arena, name string, size, node int) *Buffer {
	b := &Buffer{Arena: arena, Name: name, Size: size, first: node, last: node}
	p.Buffers = append(p.Buffers, b)
	return b
}

// Place chooses the offsets, and returns the elements of each of Arenas.
func (p *Plan) Place() (sizes []int) {
	for _, b := range p.Buffers {
		if !slices.Contains(p.Arenas, b.Arena) {
			p.Arenas = append(p.Arenas, b.Arena)
			sizes = append(sizes, p.placeArena(b.Arena))
		}
	}
	return sizes
}

func (p *Plan) placeArena(arena Arena) int {
	buffers := slices.DeleteFunc(slices.Clone(p.Buffers), func(b *Buffer) bool { return b.Arena != arena })
	slices.SortStableFunc(buffers, func(a, b *Buffer) int { return b.Size - a.Size })
	size, result := place(buffers), p.Values[p.program.Graph.Output.ID]
	// The caller may take the room as the output too. The result is copied forwards, so it must not lie just below.
	if i := slices.Index(buffers, p.Room); i >= 0 && result.Offset < p.Room.Offset && p.Room.Offset < result.Offset+result.Size {
		return place(slices.Concat(buffers[i:i+1], buffers[:i], buffers[i+1:]))
	}
	return size
}

// BytesInUse returns the scratch that is alive while each node runs.
func (p *Plan) BytesInUse() []int {
	nodes := len(p.program.Nodes)
	changes := make([]int, nodes+1)
	count := func(first, last, bytes int) {
		changes[first] += bytes
		changes[min(last, nodes-1)+1] -= bytes
	}
	for _, b := range p.Buffers {
		if b.within == nil {
			count(b.first, b.last, b.Size*b.ElementBytes)
		}
		if b.behind != nil {
			count(b.behind.first, b.last, -b.behind.Size*b.ElementBytes)
		}
	}
	for n := 1; n < nodes; n++ {
		changes[n] += changes[n-1]
	}
	return changes[:nodes]
}
