package engine

import (
	"runtime"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/compute"
	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
)

func (m *Model) Evaluate(y rltools.Tensor, options *PassOptions, x ...rltools.Tensor) error {
	if len(x) == 1 && options.plain(nil) {
		if done, err := m.trySingle(y, x[0], nil); done {
			return err
		}
	}
	var r request
	if options != nil {
		r.PassOptions = *options
	}
	return m.evaluate(&r, y, x, false)
}

func (m *Model) EvaluateStep(y rltools.Tensor, state *State, options *PassOptions, x ...rltools.Tensor) error {
	if err := state.made(); err != nil {
		return err
	}
	if len(x) == 1 && options.plain(state) {
		if done, err := m.trySingle(y, x[0], state); done {
			return err
		}
	}
	var r request
	if options != nil {
		r.PassOptions = *options
	}
	if r.State != nil && r.State != state {
		return fault.New(rltools.ErrArgument, "state: the options hold a different state from the argument")
	}
	r.State = state
	return m.evaluate(&r, y, x, true)
}

func (m *Model) evaluate(r *request, y rltools.Tensor, x []rltools.Tensor, step bool) (err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	if err := m.Built(); err != nil {
		return err
	}
	if err := m.check(r, y, x, step); err != nil || r.extent.Rows() == 0 {
		return err
	}
	if r.Mode == 0 {
		r.Mode = rltools.ModeEvaluation
	}
	w, err := m.acquire()
	if err != nil {
		return err
	}
	defer m.release(w)
	if r.State != nil {
		r.State.mutex.Lock()
		defer r.State.mutex.Unlock()
	}
	err = w.stoppable(r.State, false, func() error { return w.evaluate(r, y, x) })
	// Only its Tensor keeps a cuda.Array's memory alive, and the work must be queued before that is freed.
	runtime.KeepAlive(x)
	runtime.KeepAlive(y)
	runtime.KeepAlive(r)
	return err
}

func (w *workspace) evaluate(r *request, y rltools.Tensor, x []rltools.Tensor) error {
	m := w.model
	g, chunk := m.graph, m.chunkSteps(r.extent)
	for first := 0; first < r.extent.Steps; first += chunk {
		if err := w.prepare(r, x, first, min(chunk, r.extent.Steps-first)); err != nil {
			return backend.Finish(w.device, err)
		}
		if r.Outputs != nil {
			w.run(r.Mode, len(g.Nodes)-1)
			w.deliverOutputs(r.Outputs, first*r.extent.Batch)
			continue
		}
		out, place := w.window(y, first*r.extent.Batch, g.Widths[g.Output.ID]), backend.PlaceOf(y)
		result := backend.Target(m.home, w.staging.y, out, place)
		w.place(g.Output.ID, result)
		if w.run(r.Mode, len(g.Nodes)); place != m.home {
			backend.Deliver(w.device, m.home, result, out, place)
		}
	}
	return backend.Finish(w.device, w.skipBadSteps(r, x))
}

// chunkSteps returns how many steps of an extent are evaluated at a time.
func (m *Model) chunkSteps(e compute.Extent) int {
	if e.Rows() <= m.chunkRows {
		return e.Steps
	}
	return max(1, m.chunkRows/e.Batch)
}

// acquire takes the read lock, and a workspace that only the caller uses.
func (m *Model) acquire() (*workspace, error) {
	var w *workspace
	m.idleMutex.Lock()
	if last := len(m.idle) - 1; last >= 0 {
		w, m.idle = m.idle[last], m.idle[:last]
	}
	m.idleMutex.Unlock()
	if w == nil {
		device, err := m.open()
		if err != nil {
			return nil, err
		}
		w = m.newWorkspace(device, m.evaluation, nil)
	}
	m.mutex.RLock()
	return w, nil
}

func (m *Model) release(w *workspace) {
	m.mutex.RUnlock()
	m.idleMutex.Lock()
	m.idle = append(m.idle, w)
	m.idleMutex.Unlock()
}

// withDevice runs f under the read lock, with a device of its own.
func (m *Model) withDevice(f func(backend.Device) error) error {
	w, err := m.acquire()
	if err != nil {
		return err
	}
	defer m.release(w)
	return backend.Finish(w.device, f(w.device))
}
