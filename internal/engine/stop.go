package engine

import (
	"sync/atomic"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/interrupt"
	"hyperdrone/rltools"
)

// undo holds what is needed to roll back a pass that is interrupted.
type undo struct {
	// changed lists the buffers whose earlier contents are in saved, one after the other.
	changed []backend.Buffer
	saved   backend.Allocation
	state   *State
	steps   []int
	// The pass has drawn that many random numbers, starting at that position in the noise stream.
	position, drawn uint64
}

// stoppable runs a pass, which must end with the device's Finish. An interrupt stops it, and
// restores the noise, state unless it is nil, and the running statistics if the pass updates them.
func (w *workspace) stoppable(state *State, movesStatistics bool, pass func() error) error {
	if w.watch == nil || !interrupt.Possible() {
		return pass()
	}
	if err := w.remember(state, movesStatistics); err != nil {
		return err
	}
	whole := false
	defer func() {
		if w.watch.Set(false); !whole {
			_ = w.device.Finish() // the next pass must not inherit a worker's stop
			w.restore()
		}
		clear(w.undo.changed)
		w.undo.state = nil
	}()
	w.watch.Set(true)
	err := pass()
	whole = err == nil
	return err
}

func (w *workspace) remember(state *State, statistics bool) (err error) {
	u, m := &w.undo, w.model
	u.changed, u.position, u.drawn = u.changed[:0], atomic.LoadUint64(&m.record.Noise.Position), 0
	if state != nil && !state.memory.Empty() {
		u.changed, u.steps, u.state = append(u.changed, state.memory), append(u.steps[:0], state.steps...), state
	}
	for _, n := range w.model.batched {
		for i, values := range w.calls[n].Parameters {
			if statistics && m.graph.Nodes[n].Parameters[i].Category == rltools.CategoryConstant {
				u.changed = append(u.changed, values)
			}
		}
	}
	size := 0
	for _, b := range u.changed {
		size += b.Len()
	}
	if size > u.saved.Len() {
		if u.saved, err = w.device.Alloc(size); err != nil {
			return err
		}
	}
	for live, saved := range u.pairs {
		w.device.Copy(saved, live)
	}
	return nil
}

func (u *undo) pairs(yield func(live, saved backend.Buffer) bool) {
	at := 0
	for _, b := range u.changed {
		if !yield(b, u.saved.Slice(at, b.Len())) {
			return
		}
		at += b.Len()
	}
}

func (w *workspace) restore() {
	u := &w.undo
	for live, saved := range u.pairs {
		w.device.Copy(live, saved)
	}
	if u.state != nil {
		copy(u.state.steps, u.steps)
	}
	// If another thread has drawn since, going back would repeat its numbers.
	atomic.CompareAndSwapUint64(&w.model.record.Noise.Position, u.position+u.drawn, u.position)
}
