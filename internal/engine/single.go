package engine

import (
	"math"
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
	before []float32
	// bad says that a cell has had an input that is not finite.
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
	var live []float32
	if s.state != nil {
		for _, part := range s.state {
			*part.use = state.memory.Slice(part.offset, part.length)
		}
		live = backend.Host[float32](state.memory)[:len(s.before)]
		copy(s.before, live)
		state.changes++
	}
	if subnormal.SlowProducts {
		defer subnormal.Flush().Restore()
	}
	s.bad = false
	for _, step := range s.steps {
		step()
	}
	if done = !s.bad && finite32(live); !done {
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
			s.before = backend.Host[float32](w.memory.Buffer)[:offset+part.Len()]
		}
	}
	for n, op := range m.ops {
		c := &w.calls[n]
		if s.steps = append(s.steps, bindOp(op, c)...); m.isRecurrent(n) {
			s.steps = append(s.steps, func() { s.bad = s.bad || !finite32(backend.Host[float32](c.In[0])) })
		}
	}
	s.workspace = w
	return nil
}

func bindOp(op compute.Op, c *compute.Call) []func() {
	if op, ok := op.(compute.Bindable); ok {
		if steps := op.Bind(c, c.Device.(backend.Binder)); steps != nil {
			return steps
		}
	}
	c.Mode = rltools.ModeEvaluation
	return []func(){func() { op.Forward(c) }}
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

// finite32 checks four values at a time, without a branch. Adding one to an exponent carries into the sign bit only
// if the exponent is all ones.
func finite32(values []float32) bool {
	const exponents, ones, signs = 0x7f800000_7f800000, 0x00800000_00800000, 0x80000000_80000000
	var carries uint64
	for ; len(values) >= 4; values = values[4:] {
		pairs := (*[2]uint64)(unsafe.Pointer(&values[0]))
		carries |= (pairs[0]&exponents + ones) | (pairs[1]&exponents + ones)
	}
	for _, v := range values {
		carries |= uint64(math.Float32bits(v))&exponents + ones
	}
	return carries&signs == 0
}
