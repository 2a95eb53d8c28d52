package engine

import (
	"cmp"
	"runtime"
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/compute"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/subnormal"
	"hyperdrone/rltools"
)

// Unroll is model.Unroll. It has one tape, which it points at each step's memory in turn. Its model's write lock guards it.
//
// Steps lie in chunks, in which each value's steps are neighbours, as in a sequence. Dense and recurrent layers
// add their weight gradients once for each chunk.
type Unroll struct {
	tape tape
	// given is the caller's state, if there is one. state is that, or else the Unroll's own.
	given, state *State
	// changes is the state's count after the last step.
	changes uint64
	// carried is the gradient of the state after the latest remaining step.
	carried State

	chunkSteps, chunkSize int
	chunks                []backend.Allocation
	// pending holds, for one chunk, what its weight gradients need from the backward passes. dy is part of it.
	pending backend.Allocation
	dy      backend.Buffer
	// everyRow is the mask that starts a sequence.
	everyRow []bool

	// steps counts those that have not had their backward pass. calls has an entry for each node of each.
	steps int
	calls []stepCall
	// waiting counts the steps after those whose weight gradients have yet to be added.
	waiting   int
	goingBack bool
	// clearings is the model's count when the backward pass began.
	clearings int
}

// stepCall is what differs between the steps' calls of a node, besides their memory.
type stepCall struct {
	mode                 rltools.Mode
	frozen, noise, reset bool
}

// A chunk has enough rows for an efficient product, unless they would take too much memory.
const chunkRowsWanted, mostChunkElements = 512, 1 << 20

func (m *Model) Unroll(state *State) (*Unroll, error) {
	if err := m.allows("unroll", rltools.CapabilityBackward); err != nil {
		return nil, err
	}
	if state != nil && state.model != m {
		return nil, errForeignState
	}
	return &Unroll{given: state, state: state, carried: State{model: m}}, nil
}

// Model returns nil for a nil or zero Unroll.
func (u *Unroll) Model() *Model {
	if u == nil {
		return nil
	}
	return u.carried.model
}

func (u *Unroll) locked(f func() error) error {
	return u.Model().locked("unroll", rltools.CapabilityBackward, f)
}

func (u *Unroll) Steps() (steps int) {
	_ = u.locked(func() error { steps = u.steps; return nil }) // a zero Unroll has none
	return steps
}

func (u *Unroll) Forward(y rltools.Tensor, options *PassOptions, x ...rltools.Tensor) (err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	m := u.Model()
	if err := m.Built(); err != nil {
		return err
	}
	var r request
	if options != nil {
		r.PassOptions = *options
	}
	if r.State != nil {
		return fault.New(rltools.ErrArgument, "state: give it to unroll, not to each step")
	}
	r.State, r.Mode = u.given, cmp.Or(r.Mode, rltools.ModeDefault)
	if err := m.check(&r, y, x, true); err != nil {
		return err
	}
	defer runtime.KeepAlive(&r)
	defer runtime.KeepAlive(x)
	defer runtime.KeepAlive(y)
	return u.locked(func() error {
		if err := cmp.Or(u.checkForward(&r), m.checkBatch(&r)); err != nil {
			return err
		}
		if err := u.makeRoom(r.extent); err != nil {
			return err
		}
		return u.forward(&r, y, x)
	})
}

func (u *Unroll) checkForward(r *request) error {
	switch {
	case r.extent.Batch == 0:
		return fault.New(rltools.ErrShape, "input: an unroll needs at least one row")
	case u.steps == 0:
		return nil
	case u.goingBack:
		return fault.New(rltools.ErrCallOrder, "the unroll is on its way back, with %d step(s) left; go through them or call finish first", u.steps)
	case !slices.Equal(r.leading, u.tape.leading):
		return fault.New(rltools.ErrShape, "input: expected the batch of the earlier steps, %v, got %v", u.tape.leading, r.leading)
	default:
		return u.checkParameters()
	}
}

func (u *Unroll) checkParameters() error {
	if u.tape.stale() {
		return fault.New(rltools.ErrCallOrder, "the parameters have changed since the unroll's first step; call finish, and start again")
	}
	return nil
}

// makeRoom gets the memory for one more step.
func (u *Unroll) makeRoom(e compute.Extent) (err error) {
	m := u.Model()
	if u.tape.workspace == nil || u.tape.extent != e {
		if err := u.start(e); err != nil {
			return err
		}
	}
	if u.steps == len(u.chunks)*u.chunkSteps {
		chunk, err := m.device.Alloc(u.chunkSize)
		if err != nil {
			return err
		}
		u.chunks = append(u.chunks, chunk)
	}
	return nil
}

// start plans for a new size of batch.
func (u *Unroll) start(e compute.Extent) (err error) {
	m, width := u.Model(), 0
	for _, w := range m.graph.Widths {
		width += w
	}
	u.free()
	u.chunkSteps = max(1, min(chunkRowsWanted, mostChunkElements/width)/e.Batch)
	u.tape, u.everyRow = m.newTape(u.chunkSteps > 1), slices.Repeat([]bool{true}, e.Batch)
	own, kept, pending := u.carve(e, backend.Buffer{}, 0, 1)
	if u.tape.memory, err = m.device.Alloc(max(own, backend.Alignment)); err != nil {
		return err
	}
	if u.pending, err = m.device.Alloc(pending); err != nil {
		return err
	}
	if u.given == nil {
		if u.state, err = m.newState(m.device, e.Batch); err != nil {
			return err
		}
	}
	u.chunkSize, u.tape.extent = kept, e
	return nil
}

func (u *Unroll) free() {
	if u.tape.workspace != nil {
		for _, block := range append(u.chunks, u.pending, u.tape.memory, u.tape.seen.copy) {
			u.tape.device.Free(block)
		}
	}
	u.tape, u.chunks, u.pending = tape{}, nil, backend.Allocation{}
}

// carve points the tape at count steps of a chunk, from first on, and returns the sizes of its three blocks.
func (u *Unroll) carve(e compute.Extent, chunk backend.Buffer, first, count int) (ownSize, keptSize, pendingSize int) {
	t, m := &u.tape, u.Model()
	own, kept := carver{block: t.memory.Buffer}, carver{chunk, 0, u.chunkSteps, first, count}
	pending := carver{u.pending.Buffer, 0, u.chunkSteps, first, count}
	u.carried.layOut(&own, e.Batch)
	u.dy, t.rows = pending.take(e.Batch*m.graph.Output.Width()), count*e.Batch
	ownSize = t.carve(e, &own, &kept, &pending)
	for i, x := range t.staging.x {
		t.place(i, x)
	}
	for i, n := range m.recurrent {
		t.calls[n].DState = u.carried.parts[i]
	}
	return ownSize, kept.used, pending.used
}

// visit points the tape at count steps from first on, which lie in one chunk.
func (u *Unroll) visit(first, count int) {
	u.carve(u.tape.extent, u.chunks[first/u.chunkSteps].Buffer, first%u.chunkSteps, count)
}

func (u *Unroll) forward(r *request, y rltools.Tensor, x []rltools.Tensor) error {
	t, m := &u.tape, u.Model()
	u.state.mutex.Lock()
	defer u.state.mutex.Unlock()
	if u.steps > 0 && u.state.changes != u.changes {
		return fault.New(rltools.ErrCallOrder, "state: it has changed since the unroll's last step; to reset rows, pass reset to the step")
	}
	if r.State = u.state; u.steps == 0 && u.given == nil {
		r.Reset = u.everyRow // which also gives a learned initial state its gradient
	}
	u.visit(u.steps, 1)
	steps := u.steps
	u.steps = 0 // if this fails, as the state may have moved
	if err := t.forward(r, y, x); err != nil {
		return err
	}
	u.calls = u.calls[:steps*len(t.calls)]
	for n := range t.calls {
		c := &t.calls[n]
		u.calls = append(u.calls, stepCall{c.Mode, c.Frozen, !c.Noise.Empty(), !c.Reset.Empty()})
	}
	t.version, t.leading, u.changes = m.version, append(t.leading[:0], r.leading...), u.state.changes
	u.steps = steps + 1
	return nil
}

func (u *Unroll) LogProb(dst rltools.Tensor) error {
	defer runtime.KeepAlive(dst)
	return u.locked(func() error {
		if u.steps == 0 {
			return fault.New(rltools.ErrCallOrder, "log_prob needs a step of the unroll first")
		}
		u.visit(u.steps-1, 1)
		return u.tape.logProb(dst)
	})
}

func (u *Unroll) Backward(dy rltools.Tensor, options *BackwardOptions, dx ...rltools.Tensor) error {
	call := newBackwardCall(backwardPass{name: "backward", inputs: len(dx) > 0}, dy, options, dx)
	defer runtime.KeepAlive(&call)
	return u.locked(func() error {
		t, m := &u.tape, u.Model()
		if call.parameters = m.capability == rltools.CapabilityGradient; u.steps == 0 {
			return fault.New(rltools.ErrCallOrder, "the unroll has no step left to go back through")
		}
		if u.goingBack && u.clearings != m.clearings {
			return fault.New(rltools.ErrCallOrder, "the gradients were cleared while the unroll was on its way back; call finish, and start again")
		}
		if err := cmp.Or(u.checkParameters(), t.checkBackward(&call)); err != nil {
			return err
		}
		if !u.goingBack {
			u.turnBack()
		}
		whole := false
		defer func() { // A lack of memory may unwind.
			if !whole || u.steps == 0 {
				u.end(whole)
			}
		}()
		err := u.backward(&call)
		whole = err == nil
		return err
	})
}

func (u *Unroll) turnBack() {
	m := u.Model()
	u.goingBack, u.clearings = true, m.clearings
	m.unfinished++
	for _, parts := range u.carried.parts {
		for _, part := range parts {
			m.device.Fill(part, 0)
		}
	}
}

func (u *Unroll) backward(call *backwardCall) error {
	t, m := &u.tape, u.Model()
	u.steps--
	u.visit(u.steps, 1)
	for n, step := range u.calls[u.steps*len(t.calls):][:len(t.calls)] {
		c := &t.calls[n]
		c.Mode, c.Frozen, c.Noise, c.Reset = step.mode, step.frozen, backend.Buffer{}, backend.Buffer{}
		if step.noise {
			c.Noise = t.extras[n]
		} else if step.reset {
			c.Reset = t.extras[n]
		}
	}
	defers := call.parameters && u.chunkSteps > 1
	if defers && call.DOutputs == nil {
		t.keep(u.dy, call.dy)
		call.dy = backend.View(u.dy, m.home)
	}
	t.route(call)
	for n := range m.ops {
		if op := m.optional[n].deferring; op != nil && defers {
			c := &t.calls[n]
			if clear(c.Gradients[:op.Deferred()]); c.DState == nil && c.DIn[0].Empty() {
				c.DOut = backend.Buffer{} // It has nothing to do yet.
			}
		}
	}
	if err := t.backward(call); err != nil || !defers {
		return err
	}
	if u.waiting++; u.steps%u.chunkSteps > 0 {
		return nil
	}
	return u.addWeightGradients()
}

// addWeightGradients adds those of the waiting steps.
func (u *Unroll) addWeightGradients() error {
	t, m := &u.tape, u.Model()
	if u.waiting == 0 {
		return nil
	}
	defer subnormal.Flush().Restore()
	u.visit(u.steps, u.waiting)
	u.waiting = 0
	call := newBackwardCall(backwardPass{parameters: true}, backend.View(u.dy, m.home), nil, nil)
	t.route(&call)
	for n := range m.ops {
		if op := m.optional[n].deferring; op != nil && !t.calls[n].DOut.Empty() {
			clear(t.calls[n].DIn)
			op.WeightGradients(&t.calls[n])
		}
	}
	return m.device.Finish()
}

// end forgets all steps. whole says that those gone back through have added all their gradients.
func (u *Unroll) end(whole bool) {
	if m := u.Model(); u.goingBack && u.clearings == m.clearings {
		m.partial = m.partial || !whole
		m.unfinished--
	}
	u.steps, u.waiting, u.goingBack = 0, 0, false
}

func (u *Unroll) Finish() error {
	return u.locked(func() (err error) {
		whole := false
		defer func() { u.end(whole) }()
		if u.goingBack && u.clearings == u.Model().clearings {
			err = u.addWeightGradients() // which reads no parameter
		}
		whole = err == nil
		return err
	})
}

// Bytes returns the size of its steps' memory. It takes no lock, and is for an Unroll that has no other user.
func (u *Unroll) Bytes() int { return len(u.chunks) * u.chunkSize * u.Model().record.DType.Size() }
