package engine

import (
	"sync"
	"unsafe"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/compute"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/subnormal"
	"hyperdrone/rltools"
)

// single is the fast path for evaluating one vector, as a control loop does, where the general path's
// overhead would exceed the arithmetic. It gives the same bits, takes only the simplest calls, and leaves
// all errors to the general path.
type single struct {
	// in and out are the lengths of the vectors, or 0 if the model cannot take this path.
	in, out int

	mutex sync.Mutex // guards the rest, which the first call fills in
	// steps is the graph as a flat list of calls. They find the caller's memory in x, y and state.
	steps []func()
	x, y  []*backend.Buffer
	state []statePart
	// before holds the state that entered the step, in case that has to be skipped.
	before []line
	// bad says that an unbound cell has had an input that is not finite.
	bad bool
	// workspace is never laid out again.
	workspace *workspace
}

// statePart is a part of a State's memory, and the field of a call that refers to it.
type statePart struct {
	use            *backend.Buffer
	offset, length int
}

func (m *Model) allowSingle() {
	g := m.graph
	if _, binds := m.device.(backend.Binder); binds && !m.validates && !m.counts &&
		len(g.Inputs) == 1 && len(g.Inputs[0].Shape) == 1 && len(g.Output.Shape) == 1 {
		m.single.in, m.single.out = g.Inputs[0].Width(), g.Output.Width()
	}
}

// plain reports whether options ask for nothing but state.
func (o *PassOptions) plain(state *State) bool {
	return o == nil || (o.Mode == 0 || o.Mode == rltools.ModeEvaluation) &&
		o.Reset == nil && (o.State == nil || o.State == state) && o.Noise.IsZero() && o.Outputs == nil
}

// isVector reports whether t is n float32 on the host, with or without a batch axis of size 1.
func isVector(t rltools.Tensor, n int) bool {
	shape := t.Shape()
	return t.Len() == n && t.DType() == rltools.Float32 && backend.PlaceOf(t) == backend.OnHost &&
		(len(shape) == 2 && shape[0] == 1 && shape[1] == n || len(shape) == 1 && shape[0] == n)
}

// trySingle evaluates on the fast path, unless the call does not suit it or would have to wait for
// another thread.
func (m *Model) trySingle(y, x rltools.Tensor, state *State) (done bool, err error) {
	if m == nil {
		return false, nil
	}
	s, in, out := &m.single, backend.Borrow(x), backend.Borrow(y)
	if s.in == 0 || !isVector(x, s.in) || !isVector(y, s.out) || len(x.Shape()) != len(y.Shape()) ||
		out.Overlaps(in) || out.Overlaps(m.values) ||
		state == nil && m.Recurrent() || state != nil && (state.model != m || state.batch != 1) {
		return false, nil
	}
	if !m.enterSingle(state) {
		return false, nil
	}
	done = true
	defer m.leaveSingle(state)
	defer fault.Recover(rltools.ErrInternal, &err)
	if s.workspace == nil {
		if err := s.bind(m); err != nil {
			return true, err
		}
	}
	for _, use := range s.x {
		*use = in
	}
	for _, use := range s.y {
		*use = out
	}
	var live []line
	if s.state != nil {
		for _, part := range s.state {
			*part.use = state.memory.Slice(part.offset, part.length)
		}
		live = lines(state.memory, len(s.before))
		for i := range live { //nolint:staticcheck // a call of copy would take longer
			s.before[i] = live[i]
		}
		state.changes++
	}
	if subnormal.SlowProducts {
		defer subnormal.Flush().Restore()
	}
	s.bad = false
	for _, step := range s.steps {
		step()
	}
	if done = !s.bad && finiteLines(live); !done {
		copy(live, s.before) // The general path knows what to do.
	}
	return done, s.workspace.device.Finish()
}

// enterSingle is a separate function because Go inlines a function's defers only while defers × returns
// is at most 15.
func (m *Model) enterSingle(state *State) bool {
	if !m.mutex.TryRLock() {
		return false
	}
	if !m.single.mutex.TryLock() {
		m.mutex.RUnlock()
		return false
	}
	if state != nil && !state.mutex.TryLock() {
		m.leaveSingle(nil)
		return false
	}
	return true
}

func (m *Model) leaveSingle(state *State) {
	if state != nil {
		state.mutex.Unlock()
	}
	m.single.mutex.Unlock()
	m.mutex.RUnlock()
}

func (s *single) bind(m *Model) error {
	device, err := m.open()
	if err != nil {
		return err
	}
	w := m.newWorkspace(device, m.evaluation, nil)
	if err := w.bind(compute.Extent{Steps: 1, Batch: 1}); err != nil {
		return err
	}
	s.x, s.y, s.state, s.steps = w.uses[0], w.uses[m.graph.Output.ID], nil, nil
	// The workspace's own state is at the start of its memory, laid out like any other.
	for i, n := range m.recurrent {
		w.calls[n].State = w.state.parts[i]
		for j, part := range w.state.parts[i] {
			offset := int(part.Address()-w.memory.Address()) / rltools.Float32.Size()
			s.state = append(s.state, statePart{&w.calls[n].State[j], offset, part.Len()})
			s.before = lines(w.memory.Buffer, backend.Align(offset+part.Len())/backend.Alignment)
		}
	}
	for n, op := range m.ops {
		s.steps = append(s.steps, s.bindOp(op, &w.calls[n], m.isRecurrent(n))...)
	}
	s.workspace = w
	return nil
}

func (s *single) bindOp(op compute.Op, c *compute.Call, recurrent bool) []func() {
	if op, ok := op.(compute.Bindable); ok {
		if steps := op.Bind(c, c.Device.(backend.Binder)); steps != nil {
			return steps
		}
	}
	c.Mode = rltools.ModeEvaluation
	return []func(){func() {
		s.bad = s.bad || recurrent && !finite(backend.Host[float32](c.In[0]))
		op.Forward(c)
	}}
}

// elements returns the size of the working memory.
func (s *single) elements() int {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.workspace == nil {
		return 0
	}
	return s.workspace.memory.Len()
}

// forget releases the working memory. It needs the model's write lock.
func (s *single) forget() {
	s.steps, s.x, s.y, s.state, s.before, s.workspace = nil, nil, nil, nil, nil, nil
}

// line is backend.Alignment float32, in pairs. A State pads each of its parts to whole lines, with zeros.
type line [8]uint64

func lines(b backend.Buffer, n int) []line {
	return unsafe.Slice((*line)(unsafe.Pointer(backend.First[float32](b, n*backend.Alignment))), n)
}

// finiteLines relies on this: adding one to an exponent carries into the sign bit only if the exponent is all ones.
func finiteLines(values []line) bool {
	const exponents, ones, signs = 0x7f800000_7f800000, 0x00800000_00800000, 0x80000000_80000000
	carry := func(pair uint64) uint64 { return pair&exponents + ones }
	var carries uint64
	for i := range values {
		v := &values[i]
		carries |= carry(v[0]) | carry(v[1]) | carry(v[2]) | carry(v[3]) | carry(v[4]) | carry(v[5]) | carry(v[6]) | carry(v[7])
	}
	return carries&signs == 0
}
