package plan

import (
	"maps"
	"math"
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools/esp32/internal/fold"
)

// Strip is a run of image layers that take turns, a row at a time. An image that only they read is held as the few
// rows that are still needed. A convolution and its pooling are the simplest case.
type Strip struct {
	// First and Last are nodes.
	First, Last int
	Stages      []Stage
	// Turns is in order.
	Turns []Turn

	program *fold.Program
	// stageOf has the stage of each value that one ends in.
	stageOf map[int]int
	// lead has, for each value from outside, the most elements by which the last stage's output gets ahead of the reading of it.
	lead map[int]int
}

// Stage is a node, and those after it that change its row in place.
type Stage struct {
	First, Last int
	// whole says that the image is read outside the strip. Otherwise its buffer holds at most capacity rows.
	whole    bool
	capacity int
	// The rows from base up to next are in the buffer.
	base, next int
}

// Turn computes one row of a stage. Its numbers count rows of the buffers.
type Turn struct {
	Stage int
	// Keep rows first move up by Drop.
	Drop, Keep int
	// Y is where the row goes, and X where each input starts.
	Y int
	X [2]int
	// Inputs counts the rows of the image under the window, and Padding those of the window above the image.
	Inputs, Padding int
}

// mostRows lets the C hold a Turn in uint16_t.
const mostRows = math.MaxUint16

// reach returns the rows of a node's inputs that each of its output's needs, if it can be in a strip.
func reach(node *graph.Node) (axis backend.WindowAxis, can bool) {
	for _, v := range append([]graph.Value{node.Output}, node.Inputs...) {
		if len(v.Shape) != 3 || v.Shape[0] > mostRows {
			return axis, false
		}
	}
	axis = backend.WindowAxis{In: node.Output.Shape[0], Kernel: 1, Stride: 1, Dilation: 1}
	switch op := node.Op.(type) {
	case graph.Conv:
		axis = op.Window.Axis(0)
		return axis, op.Norm != graph.LayerNorm && axis.Padding < min(axis.Span(), mostRows)
	case graph.Pool:
		axis = op.Window.Axis(0)
		return axis, axis.Padding < mostRows
	case graph.Concatenate:
		return axis, len(node.Inputs) <= len(Turn{}.X)
	case graph.Softmax: // which may be causal
		return axis, false
	}
	_, isView := View(node)
	return axis, overwrites(node.Op) && !isView
}

// newStrip needs nodes that reach accepts.
func newStrip(program *fold.Program, first, last int) *Strip {
	s := &Strip{First: first, Last: last, program: program, stageOf: map[int]int{}, lead: map[int]int{}}
	for n := first; n <= last; n++ {
		node := &program.Nodes[n]
		x := node.Inputs[0].ID
		if n > first && overwrites(node.Op) && len(node.Inputs) == 1 && x == node.Output.ID-1 && len(program.Readers[x]) == 1 {
			s.Stages[len(s.Stages)-1].Last = n
		} else {
			s.Stages = append(s.Stages, Stage{First: n, Last: n})
		}
	}
	for i := range s.Stages {
		id := s.output(i).ID
		readers := program.Readers[id]
		s.stageOf[id], s.Stages[i].whole = i, len(readers) == 0 || readers[len(readers)-1] > last
	}
	// The whole images grow at the same pace, so that no row waits long for its last reader.
	for {
		slowest, least := -1, 1.0
		for i, stage := range s.Stages {
			if done := float64(stage.next) / float64(s.output(i).Shape[0]); stage.whole && done < least {
				slowest, least = i, done
			}
		}
		if slowest < 0 {
			return s
		}
		s.advance(slowest)
	}
}

func (s *Strip) output(stage int) graph.Value { return s.program.Nodes[s.Stages[stage].Last].Output }

// RowSize returns the elements in one row of an image.
func RowSize(v graph.Value) int { return v.Width() / v.Shape[0] }

// advance adds a stage's next row, after the rows that it needs.
func (s *Strip) advance(i int) {
	stage := &s.Stages[i]
	node := &s.program.Nodes[stage.First].Node
	axis, _ := reach(node)
	start := axis.Start(stage.next)
	from, to := max(start, 0), min(start+axis.Span(), axis.In)
	for _, v := range node.Inputs {
		for source, inside := s.stageOf[v.ID]; inside && s.Stages[source].next < to; {
			s.advance(source)
		}
	}
	turn := Turn{Stage: i, Inputs: to - from, Padding: from - start}
	for k, v := range node.Inputs {
		if source, inside := s.stageOf[v.ID]; inside {
			turn.X[k] = from - s.Stages[source].base
		} else {
			turn.X[k] = from
		}
	}
	if needed := min(s.firstNeeded(s.output(i).ID), stage.next); !stage.whole && needed > stage.base {
		turn.Drop, turn.Keep, stage.base = needed-stage.base, stage.next-needed, needed
	}
	turn.Y = stage.next - stage.base
	if i == len(s.Stages)-1 {
		s.measureLead((stage.next + 1) * RowSize(node.Output))
	}
	stage.next, stage.capacity, s.Turns = stage.next+1, max(stage.capacity, turn.Y+1), append(s.Turns, turn)
}

// firstNeeded returns the first row of a value that the strip may still read.
func (s *Strip) firstNeeded(id int) int {
	first := mostRows + 1
	for i, stage := range s.Stages {
		node := &s.program.Nodes[stage.First].Node
		if stage.next < s.output(i).Shape[0] && slices.ContainsFunc(node.Inputs, func(v graph.Value) bool { return v.ID == id }) {
			axis, _ := reach(node)
			first = min(first, max(axis.Start(stage.next), 0))
		}
	}
	return first
}

func (s *Strip) measureLead(written int) {
	for _, stage := range s.Stages {
		for _, v := range s.program.Nodes[stage.First].Inputs {
			if _, inside := s.stageOf[v.ID]; !inside {
				s.lead[v.ID] = max(s.lead[v.ID], written-s.firstNeeded(v.ID)*RowSize(v))
			}
		}
	}
}

// lay sets the size of the output of one of the strip's nodes.
func (s *Strip) lay(p *Plan, n int, out *Buffer) {
	i := slices.IndexFunc(s.Stages, func(stage Stage) bool { return n <= stage.Last })
	out.first, out.Size = s.First, s.Stages[i].capacity*RowSize(s.output(i))
	if n > s.Stages[i].First {
		out.placeIn(p.Values[len(p.Values)-1], 0)
		out.InPlace = true
	}
}

// overlay lets the strip's last image overwrite an input that is not needed later, if the writes always stay behind the reads.
func (s *Strip) overlay(p *Plan) {
	out := p.Values[len(p.Values)-1].owner()
	for _, id := range slices.Sorted(maps.Keys(s.lead)) {
		source := p.Values[id].owner()
		safe := source.last == s.Last && source.Size >= out.Size
		for other, lead := range s.lead {
			safe = safe && (p.Values[other].owner() != source || lead <= p.Values[other].start)
		}
		if safe {
			source.behind = out
			return
		}
	}
}
