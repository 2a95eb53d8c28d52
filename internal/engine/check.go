package engine

import (
	"fmt"
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/compute"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/interrupt"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
)

// Every pass checks all its arguments here before it changes anything.

// maxRows keeps rows times any width from overflowing.
const maxRows = 1 << 31

// PassOptions is model.PassOptions.
type PassOptions struct {
	Mode  rltools.Mode
	Reset []bool
	State *State
	Noise rltools.Tensor
	// Outputs is for the Python extension. If set, it receives each of several outputs, and y is ignored.
	Outputs []rltools.Tensor
}

// request is a checked forward call.
type request struct {
	PassOptions
	// leading is the caller's batch axes, valid during the call only.
	leading []int
	extent  compute.Extent
}

var errForeignState = fault.New(rltools.ErrArgument, "state: it belongs to another model; make one with this model's initial_state")

var errNotBuilt = fault.New(rltools.ErrArgument, "expected a model made by model.New")

// Built returns an error for a nil or zero model.
func (m *Model) Built() error {
	if m == nil || m.graph == nil {
		return errNotBuilt
	}
	return nil
}

func (m *Model) allows(pass string, least rltools.Capability) error {
	if err := m.Built(); err != nil {
		return err
	}
	if m.capability > least {
		return fault.New(rltools.ErrCapability, "%s needs capability %q, but the model was built with %q",
			pass, least, m.capability)
	}
	return nil
}

// check completes r, which holds the options. step says that x has no time axis.
func (m *Model) check(r *request, y rltools.Tensor, x []rltools.Tensor, step bool) error {
	if err := m.checkInputs(r, x, step); err != nil {
		return err
	}
	if r.Outputs == nil {
		if err := m.checkOutput(r, y, m.graph.Output.Shape, x); err != nil {
			return err
		}
	}
	for i, part := range r.Outputs {
		if err := m.checkOutput(r, part, m.graph.Outputs[i].Shape, x); err != nil {
			return err
		}
		if overlaps(backend.Borrow(part), r.Outputs[:i]...) {
			return fault.New(rltools.ErrArgument, "output %d shares memory with another", i)
		}
	}
	if err := m.checkOptions(r); err != nil || !m.validates {
		return err
	}
	return m.checkValues(x, r.extent.Rows())
}

func (m *Model) checkOutput(r *request, y rltools.Tensor, shape []int, x []rltools.Tensor) error {
	if err := m.fits(y, r.leading, shape); err != nil {
		return fault.New(rltools.ErrShape, "output: %w", err)
	}
	out := backend.Borrow(y)
	if overlaps(out, x...) || out.Overlaps(backend.Borrow(r.Noise)) {
		return fault.New(rltools.ErrArgument, "the output shares memory with an input")
	}
	if out.Overlaps(m.values) {
		return fault.New(rltools.ErrArgument, "the output shares memory with the model's parameters")
	}
	if y.Len() >= memory.LargeResult {
		return memory.CheckResults(y)
	}
	return nil
}

// checkValues passes each compute.Validator its inputs, running only the nodes that those depend on.
func (m *Model) checkValues(x []rltools.Tensor, rows int) error {
	w, err := m.acquire()
	if err != nil {
		return err
	}
	defer m.release(w)
	nodes := m.graph.Nodes
	for row := 0; row < rows; row += m.chunkRows {
		interrupt.Poll()
		if err := w.feed(x, row, compute.Extent{Steps: min(m.chunkRows, rows-row), Batch: 1}); err != nil {
			return backend.Finish(w.device, err)
		}
		for n := range nodes {
			node := &nodes[n]
			if node.FeedsIndices {
				m.ops[n].Forward(&w.calls[n])
			} else if op := m.optional[n].validator; op != nil {
				if err := op.Validate(&w.calls[n]); err != nil {
					return backend.Finish(w.device, fault.New(rltools.ErrArgument, "%s: %w", node.Label, err))
				}
			}
		}
	}
	return w.device.Finish()
}

// checkBatch refuses a training pass that cannot have batch statistics, or for which it is unclear whether it should.
func (m *Model) checkBatch(r *request) error {
	if r.Mode == rltools.ModeEvaluation {
		return nil
	}
	for _, n := range m.batched {
		node := &m.graph.Nodes[n]
		if err := m.checkTrainers(node); err != nil {
			return err
		}
		if r.extent.Rows() == 1 && m.optional[n].batched.NeedsTwoRows() && !m.frozen(node) {
			return fault.New(rltools.ErrShape, "%s: batch normalisation needs more than one value for each channel; "+
				"give more rows, or use evaluation mode", node.Label)
		}
	}
	return nil
}

func (m *Model) checkInputs(r *request, x []rltools.Tensor, step bool) error {
	g := m.graph
	if len(x) != len(g.Inputs) {
		return fault.New(rltools.ErrShape, "expected %d input(s), got %d", len(g.Inputs), len(x))
	}
	shape, want := x[0].Shape(), g.Inputs[0].Shape
	r.leading = shape[:max(0, len(shape)-len(want))]
	if !slices.Equal(shape[len(r.leading):], want) {
		return fault.New(rltools.ErrShape, "%s: expected shape %s, got %s",
			m.inputName(0), graph.Format(want, m.axisNames(r, step)...), graph.Format(shape))
	}
	if err := m.checkExtent(r, shape, step); err != nil {
		return err
	}
	for i := range x {
		if err := m.fits(x[i], r.leading, g.Inputs[i].Shape); err != nil {
			return fault.New(rltools.ErrShape, "%s: %w", m.inputName(i), err)
		}
	}
	return nil
}

func (m *Model) axisNames(r *request, step bool) []string {
	switch {
	case step:
		return []string{"batch"}
	case m.Recurrent() || r.State != nil:
		return []string{"time", "batch"}
	default:
		return []string{"..."}
	}
}

func (m *Model) checkExtent(r *request, shape []int, step bool) error {
	rows, ok := graph.CountWithin(r.leading, maxRows)
	switch {
	case !ok:
		return fault.New(rltools.ErrShape, "input: shape %s exceeds the limit of %d rows", graph.Format(shape), maxRows)
	case step:
		r.extent = compute.Extent{Steps: 1, Batch: rows}
	case !m.Recurrent() && r.State == nil:
		// Independent rows count as steps, so that every evaluation can be cut along one axis.
		r.extent = compute.Extent{Steps: rows, Batch: 1}
	case len(r.leading) < 2:
		return fault.New(rltools.ErrShape, "%s: expected a sequence of shape %s, got %s; for single steps use evaluate_step",
			m.inputName(0), graph.Format(shape[len(r.leading):], "time", "batch"), graph.Format(shape))
	default:
		r.extent = compute.Extent{Steps: r.leading[0], Batch: graph.Count(r.leading[1:])}
	}
	return nil
}

func (m *Model) checkOptions(r *request) error {
	if r.Mode > rltools.ModeEvaluation {
		return fault.New(rltools.ErrArgument, "unknown mode %d", r.Mode)
	}
	if r.Reset != nil && len(r.Reset) != r.extent.Rows() {
		return fault.New(rltools.ErrShape, "reset: expected a mask of shape %s, got %d entries",
			graph.Format(r.leading), len(r.Reset))
	}
	if r.State != nil && r.State.model != m {
		return errForeignState
	}
	if r.State != nil && r.State.batch != r.extent.Batch {
		return fault.New(rltools.ErrShape, "state: it holds a batch of %d, but the input has a batch of %d",
			r.State.batch, r.extent.Batch)
	}
	if r.Noise.IsZero() {
		return nil
	}
	if len(m.samplers) != 1 {
		return fault.New(rltools.ErrArgument, "noise: expected a model with one sampling layer, but this has %d", len(m.samplers))
	}
	if r.Mode == rltools.ModeEvaluation {
		return fault.New(rltools.ErrArgument, "noise: evaluation mode does not use noise")
	}
	if err := m.fits(r.Noise, r.leading, m.graph.Nodes[m.samplers[0]].Output.Shape); err != nil {
		return fault.New(rltools.ErrShape, "noise: %w", err)
	}
	return nil
}

// fits checks that t has the model's dtype and the shape leading + shape, and that the device can reach it.
func (m *Model) fits(t rltools.Tensor, leading, shape []int) error {
	got := t.Shape()
	if len(got) != len(leading)+len(shape) {
		return m.misfit(t, leading, shape)
	}
	// checkExtent has bounded the leading axes, so the count cannot overflow where the axes agree.
	count, differences := 1, 0
	for i, size := range leading {
		count, differences = count*size, differences|(got[i]^size)
	}
	for i, size := range got[len(leading):] {
		count, differences = count*size, differences|(shape[i]^size)
	}
	if differences != 0 || count != t.Len() || t.DType() != m.record.DType {
		return m.misfit(t, leading, shape)
	}
	if place := backend.PlaceOf(t); place != backend.OnHost && place != m.home {
		return fmt.Errorf("it is on %s, but the model is on %s", place, m.home)
	}
	return nil
}

func (m *Model) misfit(t rltools.Tensor, leading, shape []int) error {
	if want := slices.Concat(leading, shape); !slices.Equal(t.Shape(), want) {
		return fmt.Errorf("expected shape %s, got %s", graph.Format(want), graph.Format(t.Shape()))
	}
	if t.DType() != m.record.DType {
		return fmt.Errorf("expected %s, got %s", m.record.DType, t.DType())
	}
	return graph.CheckLength(t)
}

// inputName names an input and the first layer that reads it.
func (m *Model) inputName(i int) string {
	g, name := m.graph, "input"
	if len(g.Inputs) > 1 {
		name = fmt.Sprintf("input %d", i)
	}
	for _, node := range g.Nodes {
		if slices.ContainsFunc(node.Inputs, func(v graph.Value) bool { return v.ID == i }) {
			return name + " of " + node.Label
		}
	}
	return name
}

func overlaps(b backend.Buffer, others ...rltools.Tensor) bool {
	for _, other := range others {
		if b.Overlaps(backend.Borrow(other)) {
			return true
		}
	}
	return false
}
