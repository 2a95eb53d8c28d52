// Package quantize is the pass of an int16 export that chooses the nodes that run in integers, and makes their
// constants. Its interpreter gives the same bits as their C.
//
// Values between layers stay float32. Each vector that a weight matrix multiplies is rounded to int16 at an exponent
// that is chosen at run time, so nothing saturates.
package quantize

import (
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/fold"
)

// effort is how precisely a matrix is multiplied.
type effort struct {
	// run is how many columns share an int32 sum: an even number, at most the 64 of kernels/fixed_blocks_arm.c.
	// Fewer leave more bits to each weight.
	run int
	// lowBits adds two passes, for the bits of the inputs and of the weights beyond their first int16.
	lowBits bool
}

var efforts = [...]effort{{run: 64}, {run: 16}, {run: 32, lowBits: true}}

// MostEffort has products about as precise as float32's, and weights that take as much room.
const MostEffort = len(efforts) - 1

// An LSTM whose forget gate has a bias above this adds up its errors for more than 50 steps.
const integratingBias = 4

// Options says how precise the integers are.
type Options struct {
	// Effort 0 is fastest. Each step up to MostEffort is more precise and slower.
	Effort int
	// Typical is optional. By the ID of a value, it describes each feature of the last axis.
	Typical map[int][]Feature
}

// Feature holds robust statistics from a calibration.
type Feature struct{ Centre, Spread float64 }

// Kind says how a node is computed.
type Kind uint8

const (
	// Float is float arithmetic, whose last bits differ between compilers and libraries.
	Float Kind = iota
	// Portable only moves or compares floats, or rounds them in the same way everywhere.
	Portable
	// Integer uses integer instructions only.
	Integer
)

// Layer is what a node needs to run in int16.
type Layer struct {
	Kind Kind
	// Input is the matrix that multiplies the node's input, and Hidden the one that multiplies a cell's state.
	// Candidate multiplies the gated state of a ResetBeforeGRU.
	Input, Hidden, Candidate *Matrix
	Tail                     Tail
}

// Matrices returns the layer's matrices, without the nil ones.
func (l Layer) Matrices() []*Matrix {
	return slices.DeleteFunc([]*Matrix{l.Input, l.Hidden, l.Candidate}, func(m *Matrix) bool { return m == nil })
}

// Program is a model in int16.
type Program struct {
	// Layers has one entry for each node.
	Layers []Layer
	// Curves has the table of each activation that needs one.
	Curves map[rltools.Activation]*Curve

	source *fold.Program
	// inexact marks, by value, those that depend on a Float node.
	inexact []bool
}

// New makes the constants.
func New(source *fold.Program, o Options) (*Program, error) {
	if o.Effort < 0 || o.Effort > MostEffort {
		return nil, fault.New(rltools.ErrInternal, "there is no int16 effort %d", o.Effort)
	}
	p := &Program{source: source, Curves: map[rltools.Activation]*Curve{}, inexact: make([]bool, len(source.Graph.Widths))}
	for n := range source.Nodes {
		node := &source.Nodes[n]
		layer := p.layer(node, o)
		if f := activationOf(node.Op); layer.Kind == Integer && p.Curves[f] == nil {
			p.Curves[f] = newCurve(f)
		}
		p.Layers, p.inexact[node.Output.ID] = append(p.Layers, layer), layer.Kind == Float || p.readsInexact(node)
	}
	return p, nil
}

// Exact reports whether the outputs are the same bits on every processor.
func (p *Program) Exact() bool { return !p.inexact[p.source.Graph.Output.ID] }

// WideWeights reports whether any weight takes two int16.
func (p *Program) WideWeights() bool {
	wide := func(m *Matrix) bool { return m.LowBits > 0 }
	return slices.ContainsFunc(p.Layers, func(l Layer) bool { return slices.ContainsFunc(l.Matrices(), wide) })
}

func (p *Program) readsInexact(node *fold.Node) bool {
	return slices.ContainsFunc(node.Inputs, func(v graph.Value) bool { return p.inexact[v.ID] })
}

func (p *Program) layer(node *fold.Node, o Options) Layer {
	l, e, t := Layer{Kind: kindOf(&node.Node)}, efforts[o.Effort], node.Tensors
	switch op := node.Op.(type) {
	case graph.Affine:
		l.Input = newMatrix(t["weights"], t["biases"], 1, 1, e, p.typical(node, o))
	case graph.Conv:
		if l.Kind == Integer {
			l.Input = newMatrix(t["weights"], t["biases"], op.Window.Groups, op.Window.Kernel[0]*op.Window.Kernel[1], e, nil)
		}
	case graph.Recurrent:
		l.setCell(op, t, e, p.typical(node, o))
	case graph.Scan:
		l.setCell(op.Cell, t, e, p.typical(node, o))
	}
	return l
}

func (l *Layer) setCell(op graph.Recurrent, t map[string][]float32, e effort, typical []Feature) {
	hiddenBiases := t["biases_hidden"]
	if op.Cell == backend.LSTM {
		hiddenBiases = make([]float32, op.Gates())
		if slices.Max(t["biases_input"][op.Units:][:op.Units]) > integratingBias {
			e = efforts[MostEffort] // a drift can take longer to show than any measurement
		}
	}
	l.Input, l.Hidden = newMatrix(t["weights_input"], t["biases_input"], 1, 1, e, typical), newMatrix(t["weights_hidden"], hiddenBiases, 1, 1, e, nil)
	if op.Cell == backend.ResetBeforeGRU {
		l.Candidate = newMatrix(t["weights_candidate"], t["biases_candidate"], 1, 1, e, nil)
	}
	l.Tail = newTail(op.Cell)
}

// typical describes a node's input as the C has it, which is without a layer that was folded away.
func (p *Program) typical(node *fold.Node, o Options) []Feature {
	x := node.Inputs[0]
	if n := x.ID - len(p.source.Graph.Inputs); n >= 0 && p.source.Nodes[n].Folded {
		x = p.source.Nodes[n].Inputs[0]
	}
	if len(o.Typical[x.ID]) != x.Features() {
		return nil
	}
	return o.Typical[x.ID]
}

func kindOf(node *graph.Node) Kind {
	integer := Integer
	if node.FeedsIndices {
		integer = Float // whole numbers must come out as the model's do
	}
	switch op := node.Op.(type) {
	case graph.Affine, graph.Recurrent, graph.Scan, graph.Activate, graph.Squash:
		return integer
	case graph.Conv:
		if op.Norm != graph.LayerNorm {
			return integer
		}
	case graph.Binary:
		if op.Operator == graph.Add {
			return integer
		}
	case graph.Pool:
		if op.Max {
			return Portable
		}
	case graph.Math:
		if op.Function == backend.Abs {
			return Portable
		}
	case graph.Standardize, graph.Clip, graph.Perturb, graph.Pad, graph.Broadcast, graph.ArgMax, graph.Slice, graph.Concatenate,
		graph.Reshape, graph.Transpose, graph.Gather, graph.Constant:
		return Portable
	}
	return Float
}

// activationOf returns the activation at the end of an Integer node.
func activationOf(op graph.Op) rltools.Activation {
	switch op := op.(type) {
	case graph.Affine:
		return op.Activation
	case graph.Conv:
		return op.Activation
	case graph.Binary:
		return op.Activation
	case graph.Activate:
		return op.Function
	case graph.Squash:
		return rltools.Tanh
	}
	return rltools.Identity
}
