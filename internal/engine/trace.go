package engine

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
)

// Visitor receives a node's inputs and output for some rows, which are ordered by step and then by
// batch. Later nodes read what it leaves in out.
type Visitor func(node int, in [][]float64, out []float64)

// Trace evaluates a float64 model on the CPU and passes each node's values to visit. A long input
// is split into parts of whole steps, each of which goes through every node.
func (m *Model) Trace(visit Visitor, x ...rltools.Tensor) error {
	r := request{PassOptions: PassOptions{Mode: rltools.ModeEvaluation}}
	if err := m.checkInputs(&r, x, false); err != nil || r.extent.Rows() == 0 {
		return err
	}
	if m.validates {
		if err := m.checkValues(x, r.extent.Rows()); err != nil {
			return err
		}
	}
	w, err := m.acquire()
	if err != nil {
		return err
	}
	defer m.release(w)
	return w.stoppable(nil, false, func() error { return w.trace(visit, &r, x) })
}

func (w *workspace) trace(visit Visitor, r *request, x []rltools.Tensor) error {
	m := w.model
	g, chunk := m.graph, m.chunkSteps(r.extent)
	y := memory.NewTensor(rltools.Float64, chunk*r.extent.Batch*g.Output.Width())
	for first := 0; first < r.extent.Steps; first += chunk {
		if err := w.prepare(r, x, first, min(chunk, r.extent.Steps-first)); err != nil {
			return err
		}
		w.place(g.Output.ID, w.window(y, 0, g.Output.Width()))
		for n := range g.Nodes {
			w.watch.Poll()
			c := &w.calls[n]
			c.Mode = r.Mode
			m.ops[n].Forward(c)
			in := make([][]float64, len(c.In))
			for i, b := range c.In {
				in[i] = backend.Host[float64](b)
			}
			visit(n, in, backend.Host[float64](c.Out))
		}
	}
	return w.device.Finish()
}
