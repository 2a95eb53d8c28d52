package esp32

import (
	"cmp"
	"math"
	"math/rand/v2"

	"hyperdrone/internal/graph"
	"hyperdrone/internal/interrupt"
	"hyperdrone/internal/memory"
	"hyperdrone/internal/store"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/fixed"
	"hyperdrone/rltools/layers"
)

// twin repeats a node's C bit for bit. Integers pass between twins as the float64 that they stand for.
type twin struct {
	compute func(row)
	// floatActivation follows, where the C has no integer kernel for it.
	floatActivation rltools.Activation
}

// row is what a twin sees of one call of NAME_step.
type row struct {
	in             [][]float64
	out            []float64
	step, sequence int
	// dither, if set, moves each integer that another processor could round the other way.
	dither *rand.PCG
}

// twin registers the twin of a node that ends in f.
func (e *emitter) twin(f rltools.Activation, compute func(row)) {
	if hasFixedKernel(f) {
		f = rltools.Identity
	}
	e.fixed.twins[e.index] = twin{compute, f}
}

// twinFloats registers a twin for a float node whose result is the same on every processor, and
// reports whether it is one. The Go model stands in for the others.
func (e *emitter) twinFloats() bool {
	switch layer := e.node.Layer.(type) {
	case layers.Flatten, layers.Unflatten, layers.Slice, layers.Concatenate, layers.MaxPool2d, layers.Transpose, layers.Pad2d:
		return true // these only move numbers
	case layers.Standardize:
		mean, precision, limit := e.parameter("mean"), e.parameter("precision"), float32(math.Inf(1))
		if layer.Clip > 0 {
			limit = float32(layer.Clip)
		}
		e.twin(rltools.Identity, func(r row) {
			for i, x := range r.in[0] {
				y := float32(x) - mean[i%len(mean)]
				if factor := precision[i%len(mean)]; factor != 0 {
					y *= factor
				}
				r.out[i] = float64(max(-limit, min(y, limit)))
			}
		})
		return true
	default:
		return false
	}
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
	if err := memory.Check[byte](batch * twinStateBytes(g)); err != nil {
		return nil, err
	}
	first := 0 // of the rows in view
	traceErr := store.Models.Trace(p.fixed.model, func(n int, in [][]float64, out []float64) {
		node, t := g.Nodes[n], p.fixed.twins[n]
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

// twinStateBytes bounds what the recurrent twins keep for each sequence.
func twinStateBytes(g *graph.Graph) (bytes int) {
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
	m, err := blankModel(layers.Activation{Function: f}, graph.Value{Shape: []int{1}})
	if err != nil {
		return err
	}
	before := append(memory.Aligned[float64](len(x))[:0], x...)
	return m.Evaluate(rltools.NewTensor(x, len(x), 1), nil, rltools.NewTensor(before, len(x), 1))
}
