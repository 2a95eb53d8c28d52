package engine

import (
	"runtime"
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/interrupt"
	"hyperdrone/internal/memory"
	"hyperdrone/internal/subnormal"
	"hyperdrone/rltools"
)

// BackwardOptions is model.BackwardOptions.
type BackwardOptions struct {
	DLogProb rltools.Tensor
	// DOutputs is for the Python extension. If set, it holds the gradient of each of several outputs, or the
	// zero Tensor for zeros, and dy is ignored.
	DOutputs []rltools.Tensor
}

// backwardCall is the arguments of a backward pass.
type backwardCall struct {
	// Go's escape analysis treats a struct as a whole. Without this pointer, the caller's dx would move to the heap.
	*backwardArguments
	dx []rltools.Tensor
}

type backwardArguments struct {
	backwardPass
	BackwardOptions
	dy rltools.Tensor
}

// backwardPass is one of the three kinds of backward pass.
type backwardPass struct {
	name               string
	least              rltools.Capability
	inputs, parameters bool
}

func (m *Model) Backward(dy rltools.Tensor, options *BackwardOptions) error {
	return m.backward(backwardPass{"backward", rltools.CapabilityGradient, false, true}, dy, options, nil)
}

func (m *Model) BackwardInput(dy rltools.Tensor, options *BackwardOptions, dx ...rltools.Tensor) error {
	return m.backward(backwardPass{"backward_input", rltools.CapabilityBackward, true, false}, dy, options, dx)
}

func (m *Model) BackwardFull(dy rltools.Tensor, options *BackwardOptions, dx ...rltools.Tensor) error {
	return m.backward(backwardPass{"backward_full", rltools.CapabilityGradient, true, true}, dy, options, dx)
}

func newBackwardCall(pass backwardPass, dy rltools.Tensor, options *BackwardOptions, dx []rltools.Tensor) backwardCall {
	arguments := backwardArguments{backwardPass: pass, dy: dy}
	if options != nil {
		arguments.BackwardOptions = *options
	}
	return backwardCall{&arguments, dx}
}

func (m *Model) backward(pass backwardPass, dy rltools.Tensor, options *BackwardOptions, dx []rltools.Tensor) error {
	call, t := newBackwardCall(pass, dy, options, dx), &m.tape
	defer runtime.KeepAlive(&call)
	return m.locked(pass.name, pass.least, func() error {
		if !t.recorded {
			return fault.New(rltools.ErrCallOrder, "%s needs a forward pass first; evaluate keeps nothing", pass.name)
		}
		if t.stale() {
			return fault.New(rltools.ErrCallOrder, "%s needs a new forward pass: the parameters have changed since the last one", pass.name)
		}
		if err := t.checkBackward(&call); err != nil || t.empty() {
			return err
		}
		run := func() error {
			t.route(&call)
			return t.backward(&call)
		}
		// Additions to the gradients cannot be undone, so a call that might be repeated must not be stopped.
		if pass.parameters && !interrupt.Final() {
			return run()
		}
		return t.stoppable(nil, false, run)
	})
}

// stale reports whether the parameters have changed since the forward pass.
func (t *tape) stale() bool { return t.version != t.model.version || t.parametersWritten() }

// backward runs the pass. route must have been called first.
func (t *tape) backward(call *backwardCall) error {
	m := t.model
	partial := m.partial
	m.partial = partial || call.parameters
	t.runBackward(call.DOutputs)
	for i, d := range call.dx {
		t.deliver(d, t.gradients[i])
	}
	if err := t.device.Finish(); err != nil {
		return err
	}
	m.partial = partial
	t.releaseGradients()
	return nil
}

// releaseGradients gives the pages of one gradient back to the system, if the output is too large for the tape to keep.
// The caller's next output needs as many, and the page faults cost little beside such a pass.
func (t *tape) releaseGradients() {
	if !t.grouping.Drops(len(t.ops) - 1) {
		return
	}
	slot := t.gradientSlots[0].Slice(0, t.rows*t.model.graph.Output.Width()) // that of one of the last node's inputs
	if t.model.record.DType == rltools.Float64 {
		memory.Release(backend.Host[float64](slot))
	} else {
		memory.Release(backend.Host[float32](slot))
	}
}

func (t *tape) checkBackward(call *backwardCall) error {
	m, g := t.model, t.model.graph
	if call.DOutputs == nil {
		if err := m.fits(call.dy, t.leading, g.Output.Shape); err != nil {
			return fault.New(rltools.ErrShape, "dy, the gradient of the last forward's output: %w", err)
		}
	}
	for i, d := range call.DOutputs {
		if err := m.fits(d, t.leading, g.Outputs[i].Shape); err != nil && !d.IsZero() {
			return fault.New(rltools.ErrShape, "dy, the gradient of the last forward's output %d: %w", i, err)
		}
	}
	if !call.DLogProb.IsZero() {
		if _, err := t.checkLogProb("d_log_prob", call.DLogProb); err != nil {
			return err
		}
	}
	if call.parameters && call.reads(m.gradients) {
		return fault.New(rltools.ErrArgument, "%s: dy or d_log_prob shares memory with the model's gradients", call.name)
	}
	if call.inputs && len(call.dx) != len(g.Inputs) {
		return fault.New(rltools.ErrShape, "expected %d input gradient(s), got %d", len(g.Inputs), len(call.dx))
	}
	for i, d := range call.dx {
		if d.IsZero() {
			continue
		}
		if err := m.fits(d, t.leading, g.Inputs[i].Shape); err != nil {
			return fault.New(rltools.ErrShape, "gradient of %s: %w", m.inputName(i), err)
		}
		if b := backend.Borrow(d); call.reads(b) || overlaps(b, call.dx[:i]...) {
			return fault.New(rltools.ErrArgument, "gradient of %s: it shares memory with dy, d_log_prob or another gradient", m.inputName(i))
		}
	}
	return memory.CheckResults(call.dx...)
}

func (c *backwardCall) reads(b backend.Buffer) bool {
	return overlaps(b, c.dy, c.DLogProb) || overlaps(b, c.DOutputs...)
}

// route decides which gradients the pass needs, and where each goes. The others stay empty.
func (t *tape) route(call *backwardCall) {
	m := t.model
	clear(t.gradients)
	for i, d := range call.dx {
		t.gradients[i] = backend.Target(t.model.home, t.staging.dx[i], backend.Borrow(d), backend.PlaceOf(d))
	}
	for n := range m.graph.Nodes {
		node, c := &m.graph.Nodes[n], &t.calls[n]
		wanted := c.DState != nil // Earlier steps may need it.
		for i := range node.Parameters {
			c.Gradients[i] = backend.Buffer{}
			if p := &node.Parameters[i]; call.parameters && p.Category != rltools.CategoryConstant {
				c.Gradients[i], wanted = m.gradients.Slice(p.Offset, p.Len()), true
			}
		}
		for i, in := range node.Inputs {
			c.DIn[i] = t.gradients[in.ID]
			if partial := t.gradientPlan.Partials[n][i]; partial != graph.External {
				c.DIn[i] = t.gradientSlots[partial].Slice(0, c.DIn[i].Len())
			}
			wanted = wanted || !c.DIn[i].Empty()
		}
		switch id := node.Output.ID; {
		case !wanted:
		case id != m.graph.Output.ID:
			t.gradients[id] = t.gradientSlots[t.gradientPlan.Slots[id]].Slice(0, c.Rows()*node.Output.Width())
		case call.DOutputs == nil:
			t.gradients[id] = t.fetch(t.staging.y, call.dy, 0, node.Output.Width())
		default:
			t.gradients[id] = c.Out // never read, but not empty
		}
		if c.DLogProb = (backend.Buffer{}); !c.LogProb.Empty() && !call.DLogProb.IsZero() {
			c.DLogProb = t.fetch(t.staging.dLogProb, call.DLogProb, 0, call.DLogProb.Len()/t.rows)
		}
		c.DOut = t.gradients[node.Output.ID]
	}
}

func (t *tape) runBackward(dOutputs []rltools.Tensor) {
	defer subnormal.Flush().Restore()
	nodes, reached := t.model.graph.Nodes, t.reached(dOutputs)
	for _, id := range t.model.graph.Unused {
		if !t.gradients[id].Empty() {
			t.device.Fill(t.gradients[id], 0)
		}
	}
	for n := len(nodes) - 1; n >= 0; n-- {
		c := &t.calls[n]
		if c.DOut.Empty() {
			continue
		}
		t.watch.Poll()
		switch {
		case n == len(nodes)-1 && dOutputs != nil:
			t.spread(c.DIn, dOutputs)
		case reached != nil && !reached[nodes[n].Output.ID]:
			t.spread(c.DIn, nil)
		default:
			t.ops[n].Backward(c)
		}
		for i, partial := range t.gradientPlan.Partials[n] {
			if partial != graph.External && !c.DIn[i].Empty() {
				t.device.Blend(t.gradients[nodes[n].Inputs[i].ID], 1, c.DIn[i], 1)
			}
		}
	}
}

// spread stands in for the backward pass of the node that joins several outputs or, without any, writes zeros.
func (t *tape) spread(dIn []backend.Buffer, dOutputs []rltools.Tensor) {
	for i, d := range dIn {
		switch {
		case d.Empty():
		case dOutputs == nil || dOutputs[i].IsZero():
			t.device.Fill(d, 0)
		default:
			t.keep(d, dOutputs[i])
		}
	}
}

// reached marks the values that a gradient reaches, or is nil if all outputs have one. The other nodes are
// skipped, since zeros through an infinite slope would give NaN.
func (t *tape) reached(dOutputs []rltools.Tensor) []bool {
	if !slices.ContainsFunc(dOutputs, rltools.Tensor.IsZero) {
		return nil
	}
	g := t.model.graph
	reached, last := make([]bool, len(g.Widths)), len(g.Nodes)-1
	for i, in := range g.Nodes[last].Inputs {
		reached[in.ID] = reached[in.ID] || !dOutputs[i].IsZero()
	}
	for n, node := range slices.Backward(g.Nodes[:last]) {
		c, id := &t.calls[n], node.Output.ID
		reached[id] = reached[id] || c.DState != nil || !c.DLogProb.Empty()
		for _, in := range node.Inputs {
			reached[in.ID] = reached[in.ID] || reached[id]
		}
	}
	return reached
}
