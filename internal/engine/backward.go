package engine

import (
	"runtime"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/interrupt"
	"hyperdrone/internal/memory"
	"hyperdrone/internal/subnormal"
	"hyperdrone/rltools"
)

// BackwardOptions is model.BackwardOptions.
type BackwardOptions struct{ DLogProb rltools.Tensor }

// backwardPass is one of the three ways to go back.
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

func (m *Model) backward(pass backwardPass, dy rltools.Tensor, options *BackwardOptions, dx []rltools.Tensor) error {
	defer runtime.KeepAlive(dy)
	defer runtime.KeepAlive(dx)
	defer runtime.KeepAlive(options)
	return m.locked(pass.name, pass.least, func() error {
		if err := m.checkBackward(pass, dy, dx); err != nil {
			return err
		}
		if gradients := m.gradients; pass.parameters && (overlaps(gradients, dy) || options != nil && overlaps(gradients, options.DLogProb)) {
			return fault.New(rltools.ErrArgument, "%s: dy or d_log_prob shares memory with the model's gradients", pass.name)
		}
		t := &m.tape
		for _, n := range m.samplers {
			t.calls[n].DLogProb = backend.Buffer{}
		}
		if options != nil && !options.DLogProb.IsZero() {
			n, err := m.checkLogProb("d_log_prob", options.DLogProb)
			if err != nil {
				return err
			}
			if overlaps(backend.Borrow(options.DLogProb), dx...) {
				return fault.New(rltools.ErrArgument, "an input gradient shares memory with d_log_prob")
			}
			if !t.empty() {
				t.calls[n].DLogProb = t.fetch(t.staging.dLogProb, options.DLogProb, 0, options.DLogProb.Len()/t.rows)
			}
		}
		if t.empty() {
			return nil
		}
		// What has been added to the gradients cannot be taken back for a repeat.
		if pass.parameters && !interrupt.Final() {
			return t.backward(pass, dy, dx)
		}
		return t.stoppable(nil, false, func() error { return t.backward(pass, dy, dx) })
	})
}

func (t *tape) backward(pass backwardPass, dy rltools.Tensor, dx []rltools.Tensor) error {
	m := t.model
	partial := m.partial
	m.partial = partial || pass.parameters
	t.route(pass, dy, dx)
	t.runBackward()
	for i, d := range dx {
		t.deliver(d, t.gradients[i])
	}
	if err := t.device.Finish(); err != nil {
		return err
	}
	m.partial = partial
	return nil
}

func (m *Model) checkBackward(pass backwardPass, dy rltools.Tensor, dx []rltools.Tensor) error {
	t, g := &m.tape, m.graph
	if !t.recorded {
		return fault.New(rltools.ErrCallOrder, "%s needs a forward pass first; evaluate keeps nothing", pass.name)
	}
	if t.version != m.version || t.parametersWritten() {
		return fault.New(rltools.ErrCallOrder, "%s needs a new forward pass: the parameters have changed since the last one", pass.name)
	}
	if err := m.fits(dy, t.leading, g.Output.Shape); err != nil {
		return fault.New(rltools.ErrShape, "dy, the gradient of the last forward's output: %w", err)
	}
	if pass.inputs && len(dx) != len(g.Inputs) {
		return fault.New(rltools.ErrShape, "expected %d input gradient(s), got %d", len(g.Inputs), len(dx))
	}
	for i, d := range dx {
		if d.IsZero() {
			continue
		}
		if err := m.fits(d, t.leading, g.Inputs[i].Shape); err != nil {
			return fault.New(rltools.ErrShape, "gradient of %s: %w", m.inputName(i), err)
		}
		if b := backend.Borrow(d); overlaps(b, dy) || overlaps(b, dx[:i]...) {
			return fault.New(rltools.ErrArgument, "gradient of %s: it shares memory with dy or another gradient", m.inputName(i))
		}
	}
	return memory.CheckResults(dx...)
}

// route decides which gradients the pass needs, and where each goes. The others stay empty.
func (t *tape) route(pass backwardPass, dy rltools.Tensor, dx []rltools.Tensor) {
	m := t.model
	clear(t.gradients)
	for i, d := range dx {
		t.gradients[i] = backend.Target(t.model.home, t.staging.dx[i], backend.Borrow(d), backend.PlaceOf(d))
	}
	for n := range m.graph.Nodes {
		node, c := &m.graph.Nodes[n], &t.calls[n]
		wanted := false
		for i := range node.Parameters {
			c.Gradients[i] = backend.Buffer{}
			if p := &node.Parameters[i]; pass.parameters && p.Category != rltools.CategoryConstant {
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
		if id := node.Output.ID; wanted && id == m.graph.Output.ID {
			t.gradients[id] = t.fetch(t.staging.y, dy, 0, node.Output.Width())
		} else if wanted {
			t.gradients[id] = t.gradientSlots[t.gradientPlan.Slots[id]].Slice(0, c.Out.Len())
		}
		c.DOut = t.gradients[node.Output.ID]
	}
}

func (t *tape) runBackward() {
	defer subnormal.Flush().Restore()
	nodes := t.model.graph.Nodes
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
		t.model.ops[n].Backward(c)
		for i, partial := range t.gradientPlan.Partials[n] {
			if partial != graph.External && !c.DIn[i].Empty() {
				t.device.Blend(t.gradients[nodes[n].Inputs[i].ID], 1, c.DIn[i], 1)
			}
		}
	}
}
