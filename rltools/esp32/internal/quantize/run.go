package quantize

import (
	"math/rand/v2"
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/internal/interrupt"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/reference"
)

// mostElements bounds the values that are held at once.
const mostElements = 1 << 21

// Run gives the C's outputs, bit for bit if Exact. inputs are float64 tensors shaped as for Evaluate, and a
// recurrent model starts again. failed marks the rows at which the C would not return OK. Their outputs are
// zero, and they leave the state as it was.
func (p *Program) Run(inputs []rltools.Tensor) (outputs []float64, failed []bool, err error) {
	return p.Dithered(inputs, nil)
}

// Dithered is Run, except that each int16 which depends on float arithmetic is a step off, as it may be on
// another processor.
func (p *Program) Dithered(inputs []rltools.Tensor, random *rand.PCG) (outputs []float64, failed []bool, err error) {
	g := p.source.Graph
	r := &run{Program: p, random: random}
	if err := r.prepare(); err != nil {
		return nil, nil, err
	}
	leading := inputs[0].Shape()[:len(inputs[0].Shape())-len(g.Inputs[0].Shape)]
	rows, steps, width, elements := graph.Count(leading), 1, g.Output.Width(), 0
	if len(r.memories) > 0 && len(leading) > 1 {
		steps = max(leading[0], 1)
	}
	for _, w := range g.Widths {
		elements += w
	}
	outputs, failed = make([]float64, rows*width), make([]bool, rows)
	for first, batch, most := 0, rows/steps, max(mostElements/elements, 1); first < batch; first += most {
		count := min(most, batch-first)
		for _, m := range r.memories {
			m.start(count)
		}
		for row := first; row < rows; row += batch {
			y, err := r.step(inputs, row, failed[row:][:count])
			if err != nil {
				return nil, nil, err
			}
			for i, v := range y {
				if !failed[row+i/width] {
					outputs[row*width+i] = float64(v)
				}
			}
		}
	}
	return outputs, failed, nil
}

// run takes a batch of rows through the nodes, one step at a time.
type run struct {
	*Program
	random *rand.PCG
	// nodes compute y from their inputs, for some rows.
	nodes    []func(y []float32, in [][]float32, rows int) error
	memories []*memory
}

func (r *run) step(inputs []rltools.Tensor, first int, failed []bool) ([]float32, error) {
	g, rows := r.source.Graph, len(failed)
	var values [][]float32
	add := func(y []float32) {
		for i, v := range y {
			if !reference.Finite(v) {
				failed[i/(len(y)/rows)], y[i] = true, 0
			}
		}
		values = append(values, y)
	}
	for i, in := range g.Inputs {
		add(narrowed(make([]float32, rows*in.Width()), inputs[i].Float64()[first*in.Width():]))
	}
	for n, compute := range r.nodes {
		interrupt.Poll()
		var in [][]float32
		for _, v := range g.Nodes[n].Inputs {
			in = append(in, values[v.ID])
		}
		y := make([]float32, rows*g.Nodes[n].Output.Width())
		if err := compute(y, in, rows); err != nil {
			return nil, err
		}
		add(y)
	}
	for _, m := range r.memories {
		m.commit(failed)
	}
	return values[g.Output.ID], nil
}

func narrowed(y []float32, x []float64) []float32 {
	for i := range y {
		y[i] = float32(x[i])
	}
	return y
}

// memory is a recurrent node's state for each row, with its parts one after the other.
type memory struct {
	initial       []float32
	resetAfter    int
	present, next [][]float32
	steps         []int
}

func (m *memory) start(rows int) {
	m.present, m.next, m.steps = nil, nil, make([]int, rows)
	for range rows {
		m.present, m.next = append(m.present, slices.Clone(m.initial)), append(m.next, slices.Clone(m.initial))
	}
}

func (m *memory) commit(failed []bool) {
	for row := range failed {
		if failed[row] {
			continue
		}
		copy(m.present[row], m.next[row])
		if m.steps[row]++; m.steps[row] == m.resetAfter {
			m.steps[row] = 0
			copy(m.present[row], m.initial)
		}
	}
}
