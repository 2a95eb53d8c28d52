package compute

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
)

// recurrence is what the cells share: one input projection for the whole sequence, the resets, and one
// weight-gradient product for the whole sequence.
type recurrence struct {
	graph.Recurrent
	width, parts int // of all the gates together, and of the state
}

func newRecurrent(op graph.Recurrent) Op {
	r := recurrence{op, op.Gates(), len(op.StateParts())}
	switch op.Cell {
	case backend.LSTM:
		return &lstmOp{r}
	case backend.ResetBeforeGRU:
		return &resetBeforeOp{r}
	}
	return &gruOp{r}
}

// sequencer returns the device if it may take all the steps at once.
func sequencer(c *Call) (backend.Sequencer, bool) {
	return c.Sequencer, c.Sequencer != nil && c.Batch > 1
}

// sequence describes a call whose Cache is the gates, each part's history, and what the cell saves.
func (r *recurrence) sequence(c *Call) backend.Sequence {
	op := backend.Sequence{Cell: r.Cell, Steps: c.Steps, Batch: c.Batch, In: r.In, Units: r.Units, X: c.In[0], Reset: c.Reset, Y: c.Out}
	op.Input, op.Hidden, op.Initial = byRole(c.Parameters)
	copy(op.State[:], c.State)
	if c.Training {
		op.Gates, op.Saved = c.Cache[0], c.Cache[1+r.parts]
		copy(op.History[:r.parts], c.Cache[1:])
	}
	return op
}

func sequenceGradients(c *Call) backend.SequenceGradients {
	d := backend.SequenceGradients{Y: c.DOut, X: c.DIn[0], ThroughReLU: c.DInThroughReLU}
	d.Input, d.Hidden, d.Initial = byRole(c.Gradients)
	return d
}

// byRole sorts the parameters, or their gradients.
func byRole(p []backend.Buffer) (input, hidden backend.Projection, initial [2]backend.Buffer) {
	input.Weights, input.Biases, hidden.Weights, hidden.Biases = p[graph.WeightsInput], p[graph.BiasesInput], p[graph.WeightsHidden], p[graph.BiasesHidden]
	copy(initial[:], p[graph.InitialState:])
	return input, hidden, initial
}

// projectInput writes Wᵢx + bᵢ for every step.
func (r *recurrence) projectInput(c *Call, dst backend.Buffer) {
	c.Device.Affine(backend.Affine{
		Rows: c.Rows(), In: r.In, Out: r.width,
		X: c.In[0], Weights: c.Parameters[graph.WeightsInput], Biases: c.Parameters[graph.BiasesInput], Y: dst,
	})
}

// projectHidden writes Wₕh + bₕ for one step.
func (r *recurrence) projectHidden(c *Call, dst, hidden backend.Buffer) {
	c.Device.Affine(backend.Affine{
		Rows: c.Batch, In: r.Units, Out: r.width,
		X: hidden, Weights: c.Parameters[graph.WeightsHidden], Biases: c.Parameters[graph.BiasesHidden], Y: dst,
	})
}

// bindProjections binds both projections of a single row. The hidden one waits for no other layer,
// so it comes first.
func (r *recurrence) bindProjections(c *Call, device backend.Binder, gates, hidden *backend.Buffer) []func() {
	p := c.Parameters
	return []func(){
		device.BindAffine(backend.Affine{In: r.Units, Out: r.width, Weights: p[graph.WeightsHidden], Biases: p[graph.BiasesHidden]}, hidden, &c.State[0]),
		device.BindAffine(backend.Affine{In: r.In, Out: r.width, Weights: p[graph.WeightsInput], Biases: p[graph.BiasesInput]}, gates, &c.In[0]),
	}
}

// enter returns one part of the state that enters step t, after resets, given the one that left
// the step before. Training records it in history, [Steps, Batch, units].
func (r *recurrence) enter(c *Call, t, part int, left, history backend.Buffer) backend.Buffer {
	c.Watch.Poll()
	entering := c.State[part]
	if c.Training {
		entering = history.Block(t, c.Batch*r.Units)
	} else if c.Reset.Empty() {
		return left
	}
	c.Device.ResetRows(entering, left, c.Parameters[graph.InitialState+part], c.Reset.Block(t, c.Batch))
	return entering
}

func (r *recurrence) Deferred() int { return graph.InitialState }

// leaving returns the gradient of one part of the final state: c.DState if it is set, or zeros in scratch.
func leaving(c *Call, part int, scratch backend.Buffer) backend.Buffer {
	if c.DState != nil {
		return c.DState[part]
	}
	c.Device.Fill(scratch, 0)
	return scratch
}

// enterBackward stops a gradient at the rows that were reset and gives it to the initial state.
func (r *recurrence) enterBackward(c *Call, t, part int, d backend.Buffer) {
	c.Watch.Poll()
	if !c.Reset.Empty() {
		c.Device.ResetRowsBackward(d, c.Gradients[graph.InitialState+part], c.Reset.Block(t, c.Batch), r.Units)
	}
}

// hiddenBackward carries the gradient of one step's hidden projection to the state that entered it.
func (r *recurrence) hiddenBackward(c *Call, dState, dHidden backend.Buffer, add bool) {
	c.Device.AffineBackward(backend.AffineBackward{
		Rows: c.Batch, In: r.Units, Out: r.width,
		Weights: c.Parameters[graph.WeightsHidden], DY: dHidden, DX: dState, AddDX: add,
	})
}

// sequenceBackward turns the gradients of both projections, for all steps, into those of the input
// and of the weights. history holds the hidden states that entered the steps.
func (r *recurrence) sequenceBackward(c *Call, dInput, dHidden, history backend.Buffer) {
	c.Device.AffineBackward(backend.AffineBackward{
		Rows: c.Rows(), In: r.In, Out: r.width, X: c.In[0], Weights: c.Parameters[graph.WeightsInput],
		ThroughReLU: c.DInThroughReLU, DY: dInput, DX: c.DIn[0], DWeights: c.Gradients[graph.WeightsInput], DBiases: c.Gradients[graph.BiasesInput],
	})
	c.Device.AffineBackward(backend.AffineBackward{
		Rows: c.Rows(), In: r.Units, Out: r.width, X: history, Weights: c.Parameters[graph.WeightsHidden],
		DY: dHidden, DWeights: c.Gradients[graph.WeightsHidden], DBiases: c.Gradients[graph.BiasesHidden],
	})
}
