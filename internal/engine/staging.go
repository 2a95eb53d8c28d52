package engine

import (
	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

// staging is where a GPU keeps its copies of a caller's host tensors. On the CPU it holds only
// the tape's copy of the inputs.
type staging struct {
	x, dx []backend.Buffer
	// y holds the output of an evaluation, or dy on the tape, which has an output of its own.
	y, dLogProb backend.Buffer
}

func newStaging(inputs int) staging {
	return staging{x: make([]backend.Buffer, inputs), dx: make([]backend.Buffer, inputs)}
}

func (s *staging) layOut(c, kept *carver, m *Model, rows int, training bool) {
	g, onHost := m.graph, m.home == backend.OnHost
	for i := range g.Inputs {
		if training || !onHost {
			s.x[i] = kept.take(rows * g.Widths[i])
		}
		if training && !onHost {
			s.dx[i] = c.take(rows * g.Widths[i])
		}
	}
	if onHost {
		return
	}
	s.y = c.take(rows * g.Output.Width())
	width := 0
	for _, n := range m.samplers {
		width = max(width, g.Nodes[n].Output.Positions())
	}
	s.dLogProb = c.take(rows * width)
}

// window returns the rows of a caller's tensor that the workspace is laid out for, from row on.
func (w *workspace) window(t rltools.Tensor, row, width int) backend.Buffer {
	return backend.Borrow(t).Slice(row*width, w.rows*width)
}

// fetch is like window, but copies the rows to spare if the device cannot read t in place.
func (w *workspace) fetch(spare backend.Buffer, t rltools.Tensor, row, width int) backend.Buffer {
	b := w.window(t, row, width)
	if w.model.home == backend.OnHost {
		return b
	}
	return backend.Fetch(w.device, w.model.home, spare, b, backend.PlaceOf(t))
}

// deliver copies a result to the whole of a caller's tensor, unless it was written there.
func (w *workspace) deliver(dst rltools.Tensor, result backend.Buffer) {
	backend.Deliver(w.device, w.model.home, result, backend.Borrow(dst), backend.PlaceOf(dst))
}

// deliverOutputs copies the inputs of the node that joins several outputs to a caller's tensors, from row on.
func (w *workspace) deliverOutputs(dst []rltools.Tensor, row int) {
	for i, result := range w.calls[len(w.calls)-1].In {
		backend.Deliver(w.device, w.model.home, result, w.window(dst[i], row, w.model.graph.Outputs[i].Width()), backend.PlaceOf(dst[i]))
	}
}

// keep copies a caller's tensor to kept, since the caller may overwrite it before that is read.
func (w *workspace) keep(kept backend.Buffer, t rltools.Tensor) {
	if given := w.fetch(kept, t, 0, t.Len()/w.rows); given != kept {
		w.device.Copy(kept, given)
	}
}
