package esp32

import (
	"cmp"
	"math"
	"math/rand/v2"

	"hyperdrone/internal/engine"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/interrupt"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/fixed"
)

// simulation repeats a node's C bit for bit. Integers pass between nodes as the float64 that they stand for.
type simulation struct {
	compute func(row)
	// floatActivation follows, where the C has no integer kernel for it.
	floatActivation rltools.Activation
}

// row is what a simulation sees of one call of NAME_step.
type row struct {
	in             [][]float64
	out            []float64
	step, sequence int
	// dither, if set, moves each integer that another processor could round the other way.
	dither *rand.PCG
}

// simulateWith registers the simulation of a node that ends in f.
func (e *emitter) simulateWith(f rltools.Activation, compute func(row)) {
	if hasFixedKernel(f) {
		f = rltools.Identity
	}
	e.fixed.simulations[e.index] = simulation{compute, f}
}

// simulateStandardize repeats the C's float32 arithmetic. For other float nodes, the Go model stands in.
func (e *emitter) simulateStandardize(r inputRange, clip float64) {
	limit := float32(cmp.Or(clip, math.Inf(1)))
	e.simulateWith(rltools.Identity, func(row row) {
		for i, x := range row.in[0] {
			y := (float32(x) - r.mean[i%len(r.mean)]) * r.precision[i%len(r.mean)]
			row.out[i] = float64(max(-limit, min(y, limit)))
		}
	})
}

// load returns input i, which is x in the C.
func (r row) load(i int, x fixedValue) []int16 {
	q := make([]int16, len(r.in[i]))
	for j, v := range r.in[i] {
		centre := x.format.Centre(j)
		if x.inexact && r.dither != nil {
			centre += int32(r.dither.Uint64()&2) - 1
		}
		q[j] = fixed.FromFloat(float32(v), x.format.Exponent(j), centre)
	}
	return q
}

// simulate returns the outputs of the C for inputs that are shaped as for Evaluate.
func (p *program) simulate(inputs []rltools.Tensor, dither *rand.PCG) (outputs []float64, err error) {
	g, batch := p.graph, 1
	if shape := inputs[0].Shape(); p.fixed.model.Recurrent() {
		batch = graph.Count(shape[1 : len(shape)-len(g.Inputs[0].Shape)])
	}
	outputs = roomForOutputs(g, inputs)
	if err := memory.Check[byte](batch * simulatedStateBytes(g)); err != nil {
		return nil, err
	}
	first := 0 // of the rows in view
	traceErr := (*engine.Model)(p.fixed.model).Trace(func(n int, in [][]float64, out []float64) {
		node, t := g.Nodes[n], p.fixed.simulations[n]
		rows := len(out) / node.Output.Width()
		for i := 0; t.compute != nil && i < rows; i++ {
			interrupt.Poll()
			r := row{out: rowOf(out, node.Output, i), step: (first + i) / batch, sequence: (first + i) % batch, dither: dither}
			for k, v := range node.Inputs {
				r.in = append(r.in, rowOf(in[k], v, i))
			}
			t.compute(r)
		}
		if t.floatActivation != rltools.Identity && err == nil {
			err = activateInPlace(t.floatActivation, out)
		}
		for i, y := range out {
			out[i] = float64(float32(y))
		}
		if n == len(g.Nodes)-1 {
			outputs, first = append(outputs, out...), first+rows
		}
	}, inputs...)
	return outputs, cmp.Or(traceErr, err)
}

// simulatedStateBytes bounds what the simulations of recurrent nodes keep for each sequence.
func simulatedStateBytes(g *graph.Graph) (bytes int) {
	const bookkeeping = 128
	for _, node := range g.Nodes {
		if op, ok := node.Op.(graph.Recurrent); ok {
			parts, units := op.StateParts(), op.Units
			bytes += len(parts) * (units*wordBytes + bookkeeping)
		}
	}
	return bytes
}

func rowOf(rows []float64, v graph.Value, i int) []float64 { return rows[i*v.Width():][:v.Width()] }

func activateInPlace(f rltools.Activation, x []float64) error {
	one := graph.Value{Shape: []int{1}}
	m, err := blankModel(graph.Alone(graph.Node{Op: graph.Activate{Function: f}, Inputs: []graph.Value{one}, Output: one}))
	if err != nil {
		return err
	}
	before := append(memory.Aligned[float64](len(x))[:0], x...)
	return m.Evaluate(rltools.NewTensor(x, len(x), 1), nil, rltools.NewTensor(before, len(x), 1))
}
