package layers

import (
	"math"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// The parameters of a recurrent layer. One initial state follows for each part of its state.
const (
	weightsInput = iota
	biasesInput
	weightsHidden
	biasesHidden
	initialState
)

// recurrence is what recurrent layers share: the parameters, one input projection for the whole
// sequence, the resets, and one weight-gradient product for the whole sequence.
type recurrence struct {
	in, units      int
	width          int // of all the gates together
	parts          []string
	autoResetAfter int
}

func (r *recurrence) StateParts() ([]string, int) { return r.parts, r.units }
func (r *recurrence) AutoResetAfter() int         { return r.autoResetAfter }

// declare checks the settings and declares the parameters.
func (r *recurrence) declare(s *graph.Scope, x graph.Value, learnInitialState bool) {
	s.Within("units", r.units, 1)
	s.Within("auto_reset_after", r.autoResetAfter, 0)
	if len(x.Shape) != 1 {
		s.Fail(rltools.ErrShape, "expected an input of one axis besides time and batch, got %s", graph.Format(x.Shape))
	}
	r.in = x.Features()
	input, hidden := uniform(1/math.Sqrt(float64(r.in))), uniform(1/math.Sqrt(float64(r.units)))
	s.Weights("weights_input", input, r.width, r.in)
	s.Vector("biases_input", rltools.CategoryBiases, input, r.width)
	s.Weights("weights_hidden", hidden, r.width, r.units)
	s.Vector("biases_hidden", rltools.CategoryBiases, hidden, r.width)
	category := rltools.CategoryConstant
	if learnInitialState {
		category = rltools.CategoryBiases
	}
	for _, part := range r.parts {
		s.Vector("initial_"+part+"_state", category, nil, r.units)
	}
}

// sequencer returns the device if it may take all the steps at once.
func sequencer(c *graph.Call) (backend.Sequencer, bool) {
	if c.Batch == 1 { // a control step has no time for the question
		return nil, false
	}
	device, ok := c.Device.(backend.Sequencer)
	return device, ok
}

// sequence describes a call whose Cache is the gates, each part's history, and what the cell saves.
func (r *recurrence) sequence(c *graph.Call, cell backend.Cell) backend.Sequence {
	op := backend.Sequence{Cell: cell, Steps: c.Steps, Batch: c.Batch, In: r.in, Units: r.units, X: c.In[0], Reset: c.Reset, Y: c.Out}
	op.Input, op.Hidden, op.Initial = byRole(c.Parameters)
	copy(op.State[:], c.State)
	if c.Training {
		op.Gates, op.Saved = c.Cache[0], c.Cache[1+len(r.parts)]
		copy(op.History[:len(r.parts)], c.Cache[1:])
	}
	return op
}

func sequenceGradients(c *graph.Call) backend.SequenceGradients {
	d := backend.SequenceGradients{Y: c.DOut, X: c.DIn[0]}
	d.Input, d.Hidden, d.Initial = byRole(c.Gradients)
	return d
}

// byRole sorts the parameters, or their gradients.
func byRole(p []backend.Buffer) (input, hidden backend.Projection, initial [2]backend.Buffer) {
	input.Weights, input.Biases, hidden.Weights, hidden.Biases = p[weightsInput], p[biasesInput], p[weightsHidden], p[biasesHidden]
	copy(initial[:], p[initialState:])
	return input, hidden, initial
}

// projectInput writes Wᵢx + bᵢ for every step.
func (r *recurrence) projectInput(c *graph.Call, dst backend.Buffer) {
	c.Device.Affine(backend.Affine{
		Rows: c.Rows(), In: r.in, Out: r.width,
		X: c.In[0], Weights: c.Parameters[weightsInput], Biases: c.Parameters[biasesInput], Y: dst,
	})
}

// projectHidden writes Wₕh + bₕ for one step.
func (r *recurrence) projectHidden(c *graph.Call, dst, hidden backend.Buffer) {
	c.Device.Affine(backend.Affine{
		Rows: c.Batch, In: r.units, Out: r.width,
		X: hidden, Weights: c.Parameters[weightsHidden], Biases: c.Parameters[biasesHidden], Y: dst,
	})
}

// bindProjections binds both projections of a single row. The hidden one waits for no other layer,
// so it comes first.
func (r *recurrence) bindProjections(c *graph.Call, device backend.Binder, gates, hidden *backend.Buffer) []func() {
	p := c.Parameters
	return []func(){
		device.BindAffine(backend.Affine{In: r.units, Out: r.width, Weights: p[weightsHidden], Biases: p[biasesHidden]}, hidden, &c.State[0]),
		device.BindAffine(backend.Affine{In: r.in, Out: r.width, Weights: p[weightsInput], Biases: p[biasesInput]}, gates, &c.In[0]),
	}
}

// enter returns one part of the state that enters step t, after resets, given the one that left
// the step before. Training records it in history, [Steps, Batch, units].
func (r *recurrence) enter(c *graph.Call, t, part int, left, history backend.Buffer) backend.Buffer {
	c.Watch.Poll()
	entering := c.State[part]
	if c.Training {
		entering = history.Block(t, c.Batch*r.units)
	} else if c.Reset.Empty() {
		return left
	}
	c.Device.ResetRows(entering, left, c.Parameters[initialState+part], c.Reset.Block(t, c.Batch))
	return entering
}

// enterBackward stops a gradient at the rows that were reset and gives it to the initial state.
func (r *recurrence) enterBackward(c *graph.Call, t, part int, d backend.Buffer) {
	c.Watch.Poll()
	if !c.Reset.Empty() {
		c.Device.ResetRowsBackward(d, c.Gradients[initialState+part], c.Reset.Block(t, c.Batch), r.units)
	}
}

// hiddenBackward carries the gradient of one step's hidden projection to the state that entered it.
func (r *recurrence) hiddenBackward(c *graph.Call, dState, dHidden backend.Buffer, add bool) {
	c.Device.AffineBackward(backend.AffineBackward{
		Rows: c.Batch, In: r.units, Out: r.width,
		Weights: c.Parameters[weightsHidden], DY: dHidden, DX: dState, AddDX: add,
	})
}

// sequenceBackward turns the gradients of both projections, for all steps, into those of the input
// and of the weights. history holds the hidden states that entered the steps.
func (r *recurrence) sequenceBackward(c *graph.Call, dInput, dHidden, history backend.Buffer) {
	c.Device.AffineBackward(backend.AffineBackward{
		Rows: c.Rows(), In: r.in, Out: r.width, X: c.In[0], Weights: c.Parameters[weightsInput],
		DY: dInput, DX: c.DIn[0], DWeights: c.Gradients[weightsInput], DBiases: c.Gradients[biasesInput],
	})
	c.Device.AffineBackward(backend.AffineBackward{
		Rows: c.Rows(), In: r.units, Out: r.width, X: history, Weights: c.Parameters[weightsHidden],
		DY: dHidden, DWeights: c.Gradients[weightsHidden], DBiases: c.Gradients[biasesHidden],
	})
}
