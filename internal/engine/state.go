package engine

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/interrupt"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
)

// State is model.State.
type State struct {
	lastingState
	mutex interrupt.Mutex
	model *Model
	// owned keeps memory alive.
	owned backend.Allocation
	// parts holds the matrices of each of the model's recurrent nodes.
	parts [][]backend.Buffer
	mask  backend.Buffer
	// changes counts the calls that have advanced or reset it.
	changes uint64
}

type lastingState struct {
	batch int
	// steps counts each row's steps since it was last reset by the caller, if a layer needs that.
	steps  []int
	memory backend.Buffer
}

// carve finds the parts and the mask in memory.
func (s *State) carve() {
	if c := (carver{block: s.memory}); !s.memory.Empty() {
		s.layOut(&c, s.batch)
		s.mask = c.take(s.batch)
	}
}

func (s *State) layOut(c *carver, batch int) {
	m := s.model
	s.batch = batch
	for i, n := range m.recurrent {
		op := m.graph.Nodes[n].Op.(graph.Recurrent)
		names, units := op.StateParts(), op.Units
		if i == len(s.parts) {
			s.parts = append(s.parts, make([]backend.Buffer, len(names)))
		}
		for part := range names {
			s.parts[i][part] = c.take(batch * units)
		}
	}
}

// maxStateBatch is far above real use.
const maxStateBatch = 1 << 26

func (m *Model) InitialState(batch int) (_ *State, err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	if err := m.Built(); err != nil {
		return nil, err
	}
	if batch < 0 || batch > maxStateBatch {
		return nil, fault.New(rltools.ErrShape, "a state's batch must be between 0 and %d, got %d", maxStateBatch, batch)
	}
	var s *State
	err = m.withDevice(func(device backend.Device) (err error) {
		if s, err = m.newState(device, batch); err == nil && !s.memory.Empty() {
			s.reset(device, nil)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// newState returns a state filled with zeros.
func (m *Model) newState(device backend.Device, batch int) (_ *State, err error) {
	s := &State{model: m, lastingState: lastingState{batch: batch}}
	if !m.Recurrent() || batch == 0 {
		return s, nil
	}
	var sizing carver
	s.layOut(&sizing, batch)
	if s.owned, err = device.Alloc(sizing.used + batch); err != nil {
		return nil, err
	}
	s.memory = s.owned.Buffer
	s.carve()
	if m.counts {
		s.steps = memory.Aligned[int](batch)
	}
	return s, nil
}

func (s *State) Batch() int { return s.batch }

func (s *State) made() error {
	if s == nil || s.model == nil {
		return fault.New(rltools.ErrArgument, "state: expected one made by the model's initial_state")
	}
	return nil
}

func (s *State) Reset(mask []bool) (err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	if err := s.made(); err != nil {
		return err
	}
	if mask != nil && len(mask) != s.batch {
		return fault.New(rltools.ErrShape, "reset: expected a mask of shape [%d], got %d entries", s.batch, len(mask))
	}
	if s.memory.Empty() {
		return nil
	}
	return s.model.withDevice(func(device backend.Device) error {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		s.changes++
		s.reset(device, mask)
		return device.Finish() // before another thread can use the state
	})
}

func (s *State) reset(device backend.Device, mask []bool) {
	if mask != nil {
		device.UploadMask(s.mask, mask)
	}
	for i, n := range s.model.recurrent {
		parameters := s.model.graph.Nodes[n].Parameters
		for part, p := range parameters[len(parameters)-len(s.parts[i]):] {
			rows, initial := s.parts[i][part], s.model.values.Slice(p.Offset, p.Len())
			if mask == nil {
				device.ResetRows(rows, backend.Buffer{}, initial, backend.Buffer{})
			} else {
				device.ResetRows(rows, rows, initial, s.mask)
			}
		}
	}
	for row := range s.steps {
		if mask == nil || mask[row] {
			s.steps[row] = 0
		}
	}
}

func (s *State) Clone() (_ *State, err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	if err := s.made(); err != nil {
		return nil, err
	}
	var clone *State
	err = s.model.withDevice(func(device backend.Device) (err error) {
		if clone, err = s.model.newState(device, s.batch); err != nil || clone.memory.Empty() {
			return err
		}
		s.mutex.Lock()
		defer s.mutex.Unlock()
		device.Copy(clone.memory, s.memory)
		copy(clone.steps, s.steps)
		return device.Finish()
	})
	if err != nil {
		return nil, err
	}
	return clone, nil
}

func (m *Model) isRecurrent(n int) bool {
	_, is := m.graph.Nodes[n].Op.(graph.Recurrent)
	return is
}

// prepareState gives each recurrent node its state, and a mask that joins the three reasons for a
// reset: the start of a sequence, the caller's mask and the layer's own step limit.
func (w *workspace) prepareState(r *request, row int) {
	m, state, fresh := w.model, r.State, r.State == nil && row == 0
	if w.guardsState = state != nil; state == nil {
		state = &w.state
	} else if row == 0 {
		state.changes++
		w.state.copyFrom(w.device, state) // for skipBadSteps
	}
	if fresh && m.counts {
		state.steps = resized(state.steps, state.batch)
	}
	rows := w.extent.Rows()
	if !fresh && r.Reset == nil && !m.counts {
		for i, n := range m.recurrent {
			w.calls[n].State, w.calls[n].Reset = state.parts[i], backend.Buffer{}
		}
		return
	}
	w.flags = resized(w.flags, 2*rows)
	asked, joined := w.flags[:rows], w.flags[rows:]
	clear(asked)
	if r.Reset != nil {
		copy(asked, r.Reset[row:])
	}
	for b := 0; fresh && b < state.batch; b++ {
		asked[b] = true
	}
	for i, n := range m.recurrent {
		mask := asked
		if limit := m.graph.Nodes[n].Op.(graph.Recurrent).AutoResetAfter; limit > 0 {
			mask = joined
			state.markLimit(joined, asked, limit)
		}
		w.device.UploadMask(w.extras[n], mask)
		w.calls[n].State, w.calls[n].Reset = state.parts[i], w.extras[n]
	}
	state.count(asked)
}

// resized returns n elements with arbitrary contents, in old's memory if they fit.
func resized[T memory.Element](old []T, n int) []T {
	if n > cap(old) {
		return memory.Aligned[T](n)
	}
	return old[:n]
}

// markLimit sets mask wherever asked is set, and wherever a row's step count reaches a multiple of limit.
func (s *State) markLimit(mask, asked []bool, limit int) {
	for b, steps := range s.steps {
		for i := b; i < len(asked); i += s.batch {
			if asked[i] {
				steps = 0
			}
			mask[i] = asked[i] || (steps > 0 && steps%limit == 0)
			steps++
		}
	}
}

func (s *State) count(asked []bool) {
	for b := range s.steps {
		for i := b; i < len(asked); i += s.batch {
			if asked[i] {
				s.steps[b] = 0
			}
			s.steps[b]++
		}
	}
}

// RowSize returns how many numbers ReadRow gives. It and WriteRow are for trainers that replay parts of
// episodes. They need a float32 model on the CPU, and take no lock.
func (s *State) RowSize() int {
	size := len(s.steps) / max(s.batch, 1)
	for _, parts := range s.parts {
		size += len(parts) * parts[0].Len() / s.batch
	}
	return size
}

// ReadRow copies the whole state of one row.
func (s *State) ReadRow(row int, dst []float32) {
	for _, parts := range s.parts {
		for _, part := range parts {
			dst = dst[copy(dst, backend.Host[float32](part.Block(row, part.Len()/s.batch))):]
		}
	}
	if s.steps != nil {
		dst[0] = float32(s.steps[row])
	}
}

// WriteRow is the inverse of ReadRow.
func (s *State) WriteRow(row int, src []float32) {
	for _, parts := range s.parts {
		for _, part := range parts {
			src = src[copy(backend.Host[float32](part.Block(row, part.Len()/s.batch)), src):]
		}
	}
	if s.steps != nil {
		s.steps[row] = int(src[0])
	}
	s.changes++
}
