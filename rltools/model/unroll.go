package model

import (
	"hyperdrone/internal/engine"
	"hyperdrone/rltools"
)

// Unroll is a sequence in which each input may depend on the last output, as in a differentiable simulator.
// Step it forward any number of times, then go back step by step, last first. It carries the gradient of the
// recurrent state. Once it has gone all the way back it starts a new sequence, in the same memory.
//
// It is apart from the model's own Forward, and a model may have several. Their calls take turns.
type Unroll engine.Unroll

func (u *Unroll) engine() *engine.Unroll { return (*engine.Unroll)(u) }

// Unroll returns one without steps. With a nil state, each sequence starts from the initial state. Otherwise it
// starts from state and advances it; no gradient flows into that, and nothing else may change it during a sequence.
func (m *Model) Unroll(state *State) (*Unroll, error) {
	made, err := m.engine().Unroll(state.engine())
	return (*Unroll)(made), err
}

// Forward takes one step, and keeps it. The inputs are [batch, ...], with one batch for the whole sequence.
// options are as for Model.Forward, without State. Batch norm takes its statistics from each step alone.
func (u *Unroll) Forward(y rltools.Tensor, options *PassOptions, x ...rltools.Tensor) error {
	return u.engine().Forward(y, options.engine(), x...)
}

// Backward goes back through the last step that is left. dy is the gradient of that step's output, by every
// way but the recurrent state. It writes the gradient of each input to dx, if any is given; a zero Tensor skips one.
//
// Under rltools.CapabilityGradient it also adds the parameter gradients. They are whole, and optimizers take
// them, only after the first step's Backward or after Finish.
func (u *Unroll) Backward(dy rltools.Tensor, options *BackwardOptions, dx ...rltools.Tensor) error {
	return u.engine().Backward(dy, options.engine(), dx...)
}

// LogProb is Model.LogProb for the last step that is left.
func (u *Unroll) LogProb(dst rltools.Tensor) error { return u.engine().LogProb(dst) }

// Steps returns the number of steps that are left to go back through.
func (u *Unroll) Steps() int { return u.engine().Steps() }

// Finish forgets the steps that are left, and completes the parameter gradients of the others.
func (u *Unroll) Finish() error { return u.engine().Finish() }
