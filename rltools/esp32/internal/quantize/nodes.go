package quantize

import (
	"math"
	"math/rand/v2"
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/interrupt"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/fold"
	"hyperdrone/rltools/esp32/internal/reference"
)

// prepare makes the function of each node.
func (r *run) prepare() error {
	for n := range r.source.Nodes {
		node, layer := &r.source.Nodes[n], r.Layers[n]
		compute := r.integers(node, layer)
		if compute == nil {
			inFloat64, err := r.library(node)
			if err != nil {
				return err
			}
			r.nodes = append(r.nodes, inFloat64)
			continue
		}
		r.nodes = append(r.nodes, func(y []float32, in [][]float32, _ int) error {
			compute(y, in)
			r.activate(y, activationOf(node.Op))
			return nil
		})
	}
	return nil
}

// library computes a node in float64 with the model's own layer.
func (r *run) library(node *fold.Node) (func(y []float32, in [][]float32, rows int) error, error) {
	m, err := reference.Model(graph.Alone(node.Node), r.source.Parameters)
	return func(y []float32, in [][]float32, rows int) error {
		var inputs []rltools.Tensor
		for i, v := range node.Inputs {
			inputs = append(inputs, rltools.NewTensor(reference.Widen(in[i]), slices.Concat([]int{rows}, v.Shape)...))
		}
		wide := make([]float64, len(y))
		err := m.Evaluate(rltools.NewTensor(wide, slices.Concat([]int{rows}, node.Output.Shape)...), nil, inputs...)
		narrowed(y, wide)
		return err
	}, err
}

// integers returns a function that computes a node up to its activation, or nil if the library gives the C's answer.
func (r *run) integers(node *fold.Node, l Layer) func(y []float32, in [][]float32) {
	switch op := node.Op.(type) {
	case graph.Reshape:
		return func(y []float32, in [][]float32) { copy(y, in[0]) }
	case graph.Standardize:
		return func(y []float32, in [][]float32) { standardize(y, in[0], node.Tensors, float32(op.Clip)) }
	}
	if l.Kind != Integer {
		return nil
	}
	var dither *rand.PCG
	if r.readsInexact(node) {
		dither = r.random
	}
	switch op := node.Op.(type) {
	case graph.Affine:
		p := newProduct(l.Input, dither)
		return func(y []float32, in [][]float32) {
			for i := range len(y) / op.Out {
				p.dense(y[i*op.Out:], in[0][i*op.In:][:op.In], 0, op.Activation)
			}
		}
	case graph.Conv:
		p := newProduct(l.Input, dither)
		return func(y []float32, in [][]float32) { p.conv(y, in[0], op) }
	case graph.Recurrent:
		step, m := cellStep(op, l, dither), &memory{initial: initialState(node, op), resetAfter: op.AutoResetAfter}
		r.memories = append(r.memories, m)
		return func(y []float32, in [][]float32) {
			for row, state := range m.next {
				copy(state, m.present[row])
				step(y[row*op.Units:], state, in[0][row*op.In:])
			}
		}
	case graph.Scan:
		step, initial := cellStep(op.Cell, l, dither), initialState(node, op.Cell)
		return func(y []float32, in [][]float32) {
			var state []float32
			for i := range len(y) / op.Cell.Units {
				if i%op.Steps == 0 {
					state = slices.Clone(initial)
				}
				step(y[i*op.Cell.Units:], state, in[0][i*op.Cell.In:])
			}
		}
	case graph.Binary:
		return func(y []float32, in [][]float32) { add(y, in[0], in[1]) }
	}
	// An activation reads all of each position, and a Squash its first half.
	outputs, inputs := node.Output.Features(), node.Inputs[0].Features()
	return func(y []float32, in [][]float32) {
		for i := range len(y) / outputs {
			copy(y[i*outputs:][:outputs], in[0][i*inputs:])
		}
	}
}

// standardize rounds after each operation, as every C compiler does here.
func standardize(y, x []float32, t map[string][]float32, limit float32) {
	mean, precision := t["mean"], t["precision"]
	for i := range y {
		if y[i] = float32(x[i]-mean[i%len(mean)]) * precision[i%len(mean)]; limit > 0 && reference.Finite(y[i]) {
			y[i] = min(max(y[i], -limit), limit)
		}
	}
}

// dense applies a ReLU before it packs, so that no negative sum is out of range.
func (p *product) dense(y, x []float32, group int, f rltools.Activation) {
	for i, sum := range p.apply(x, group) {
		if f == rltools.ReLU {
			sum.value = max(sum.value, 0)
		}
		y[i] = sum.pack()
	}
	p.refuse(y)
}

// refuse fails the row of y if its inputs were too large.
func (p *product) refuse(y []float32) {
	if p.beyond {
		y[0] = float32(math.Inf(1))
	}
}

func (p *product) conv(y, x []float32, op graph.Conv) {
	w, patch := op.Window, make([]float32, p.Inputs)
	down, across, channels := w.Axis(0), w.Axis(1), w.GroupChannels()
	height, width := down.Out(), across.Out()
	for cell := range len(y) / op.Out {
		interrupt.Poll()
		image, line := cell/width/height, cell/width%height
		top, left := down.Start(line), across.Start(cell%width)
		firstRow, rows := down.Inside(top)
		firstColumn, columns := across.Inside(left)
		clear(patch)
		for group := range w.Groups {
			for i := firstRow; i < rows; i++ {
				for j := firstColumn; j < columns; j++ {
					from := (image*w.Height+top+i*down.Dilation)*w.Width + left + j*across.Dilation
					copy(patch[(i*across.Kernel+j)*channels:][:channels], x[from*w.Channels+group*channels:])
				}
			}
			p.dense(y[cell*op.Out+group*p.Outputs:], patch, group, op.Activation)
		}
	}
}

func initialState(node *fold.Node, op graph.Recurrent) (state []float32) {
	for _, part := range op.StateParts() {
		state = append(state, node.Tensors["initial_"+part+"_state"]...)
	}
	return state
}

// cellStep returns a function that updates a state and copies its hidden part to y.
func cellStep(op graph.Recurrent, l Layer, dither *rand.PCG) func(y, state, x []float32) {
	input, hidden := newProduct(l.Input, dither), newProduct(l.Hidden, dither)
	var candidate *product
	if l.Candidate != nil {
		candidate = newProduct(l.Candidate, dither)
	}
	gated := make([]float32, op.Units)
	return func(y, state, x []float32) {
		h := state[:op.Units]
		switch a, c := input.apply(x, 0), hidden.apply(h, 0); op.Cell {
		case backend.LSTM:
			l.Tail.lstm(h, state[op.Units:], a, c)
		case backend.ResetBeforeGRU:
			l.Tail.resetBeforeGRU(h, gated, a, c, candidate)
		default:
			l.Tail.gru(h, a, c)
		}
		copy(y, h)
		input.refuse(y)
		for _, v := range state {
			if !reference.Finite(v) {
				y[0] = v // which fails the row
			}
		}
	}
}
