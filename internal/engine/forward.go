package engine

import (
	"cmp"
	"runtime"
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/compute"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/subnormal"
	"hyperdrone/rltools"
)

// tape is what the last Forward left for the backward passes.
type tape struct {
	*workspace
	recorded bool
	// version is the parameters' version during that pass.
	version uint64
	leading []int
	// seen is a fingerprint of the parameters during that pass, if views can write them.
	seen fingerprint
	// outputDue says that the last node wrote to the caller's memory, so that the tape's copy has yet to be computed.
	outputDue bool
	// gradients has an entry for each of the graph's values.
	gradients []backend.Buffer
}

func (m *Model) newTape(keepsGradients bool) tape {
	g := m.graph
	return tape{workspace: m.newWorkspace(m.device, g.TrainingPlan(), g.GradientPlan(keepsGradients)), gradients: make([]backend.Buffer, len(g.Widths))}
}

// makeTape makes the model's own tape. Unlike an Unroll's, it works through large batches in groups if the device can.
func (m *Model) makeTape() {
	t := &m.tape
	*t = m.newTape(false)
	if device, ok := m.device.(backend.GroupedNormalizations); ok && len(m.batched) > 0 {
		t.ops, t.grouping = slices.Clone(m.ops), compute.NewGrouping(m.graph, m.ops, t.calls, device, m.groupElements)
	}
}

func (t *tape) empty() bool { return graph.Count(t.leading) == 0 }

func (m *Model) Forward(y rltools.Tensor, options *PassOptions, x ...rltools.Tensor) (err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	if err := m.allows("forward", rltools.CapabilityBackward); err != nil {
		return err
	}
	var r request
	if options != nil {
		r.PassOptions = *options
	}
	if err := m.check(&r, y, x, false); err != nil {
		return err
	}
	if r.Mode == 0 {
		r.Mode = rltools.ModeDefault
	}
	return m.forwardOntoTape(&r, y, x)
}

// forwardOntoTape runs a checked forward pass.
func (m *Model) forwardOntoTape(r *request, y rltools.Tensor, x []rltools.Tensor) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if err := m.checkBatch(r); err != nil {
		return err
	}
	if r.State != nil {
		r.State.mutex.Lock()
		defer r.State.mutex.Unlock()
	}
	defer runtime.KeepAlive(r.Noise)
	defer runtime.KeepAlive(x)
	defer runtime.KeepAlive(y)
	t := &m.tape
	if t.workspace == nil {
		m.makeTape()
	}
	if r.extent.Rows() > 0 {
		if err := t.stoppable(r.State, true, func() error {
			if err := t.bind(r.extent); err != nil {
				return backend.Finish(t.device, err)
			}
			last := len(m.ops) - 1
			op := m.optional[last].repeatable
			t.recorded, t.outputDue = false, t.grouping.Drops(last) || op != nil && op.Repeatable() && backend.PlaceOf(y) == m.home
			return t.forward(r, y, x)
		}); err != nil {
			return err
		}
	}
	t.recorded, t.version, t.leading = true, m.version, append(t.leading[:0], r.leading...)
	return nil
}

// forward needs the tape laid out for r.
func (t *tape) forward(r *request, y rltools.Tensor, x []rltools.Tensor) error {
	g := t.model.graph
	for i, in := range x {
		t.keep(t.staging.x[i], in)
		t.place(i, t.staging.x[i])
	}
	for _, n := range t.model.batched {
		t.calls[n].Frozen = t.model.frozen(&g.Nodes[n])
	}
	t.prepareExtras(r, 0)
	if t.outputDue {
		defer t.place(g.Output.ID, t.value(g.Output.ID))
		t.place(g.Output.ID, backend.Borrow(y))
	}
	t.run(r.Mode, len(g.Nodes))
	if r.Outputs != nil {
		t.deliverOutputs(r.Outputs, 0)
	} else {
		t.deliver(y, t.value(g.Output.ID))
	}
	return backend.Finish(t.device, cmp.Or(t.skipBadSteps(r, x), t.noteParameters()))
}

// completeOutput computes the tape's copy of the output, if that is due and the tape has memory for it.
func (t *tape) completeOutput() {
	if t.outputDue && !t.grouping.Drops(len(t.ops)-1) {
		t.repeatLastNode()
		t.outputDue = false
	}
}

func (t *tape) repeatLastNode() {
	defer subnormal.Flush().Restore()
	last := len(t.ops) - 1
	t.ops[last].Forward(&t.calls[last])
}

// deliverOutput writes the output, or one of several, to dst.
func (t *tape) deliverOutput(dst rltools.Tensor, id int) {
	if t.grouping.Drops(len(t.ops) - 1) {
		defer t.place(id, backend.Buffer{})
		t.place(id, backend.Borrow(dst))
		t.repeatLastNode()
		return
	}
	t.completeOutput()
	t.deliver(dst, t.value(id))
}

// Output takes one tensor, or else one for each of several outputs.
func (m *Model) Output(dst ...rltools.Tensor) error {
	defer runtime.KeepAlive(dst)
	return m.locked("output", rltools.CapabilityBackward, func() error {
		t, values := &m.tape, m.graph.Outputs
		if len(dst) == 1 {
			values = []graph.Value{m.graph.Output}
		}
		if !t.recorded {
			return fault.New(rltools.ErrCallOrder, "output needs a forward pass first")
		}
		for i, v := range values {
			if err := m.fits(dst[i], t.leading, v.Shape); err != nil {
				return fault.New(rltools.ErrShape, "output: %w", err)
			}
			if !t.empty() {
				t.deliverOutput(dst[i], v.ID)
			}
		}
		return nil
	})
}

func (m *Model) ResetForwardState() error {
	return m.locked("reset_forward_state", rltools.CapabilityForward, func() error {
		if m.tape.workspace != nil {
			m.device.Free(m.tape.memory)
			m.device.Free(m.tape.seen.copy)
		}
		m.idleMutex.Lock()
		defer m.idleMutex.Unlock()
		for _, w := range m.idle {
			m.device.Free(w.memory)
			backend.FreeRoundedCopies(m.device, w.device)
		}
		backend.FreeRoundedCopies(m.device, m.device)
		m.tape, m.idle = tape{}, nil
		m.single.forget()
		return nil
	})
}

func (m *Model) LogProb(dst rltools.Tensor) error {
	defer runtime.KeepAlive(dst)
	return m.locked("log_prob", rltools.CapabilityBackward, func() error {
		if !m.tape.recorded {
			return fault.New(rltools.ErrCallOrder, "log_prob needs a forward pass first")
		}
		return m.tape.logProb(dst)
	})
}

func (t *tape) logProb(dst rltools.Tensor) error {
	n, err := t.checkLogProb("log_prob", dst)
	if err == nil && !t.empty() {
		t.deliver(dst, t.calls[n].LogProb)
	}
	return err
}

// checkLogProb returns the node that has log-probabilities, and checks that given fits them.
func (t *tape) checkLogProb(name string, given rltools.Tensor) (int, error) {
	m := t.model
	has := func(n int) bool { _, ok := m.graph.Nodes[n].Op.(graph.Squash); return ok }
	i := slices.IndexFunc(m.samplers, has)
	if i < 0 || slices.ContainsFunc(m.samplers[i+1:], has) {
		return 0, fault.New(rltools.ErrArgument, "%s: expected a model with exactly one SampleAndSquash layer", name)
	}
	shape := m.graph.Nodes[m.samplers[i]].Output.Shape
	if err := m.fits(given, t.leading, shape[:len(shape)-1]); err != nil {
		return 0, fault.New(rltools.ErrShape, "%s: %w", name, err)
	}
	return m.samplers[i], nil
}

// locked runs f under the write lock, if the model's capability allows the operation.
func (m *Model) locked(name string, least rltools.Capability, f func() error) (err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	if err := m.allows(name, least); err != nil {
		return err
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return backend.Finish(m.device, f())
}
