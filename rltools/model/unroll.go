package model

import (
	"hyperdrone/internal/engine"
	"hyperdrone/rltools"
)

// Unroll is a sequence in which each input may depend on the previous output, as in a differentiable
// simulator. Call Forward any number of times, then Backward once for each step, in reverse order. The
// Unroll carries the gradient of the recurrent state from step to step. After the last Backward it starts a
// new sequence, in the same memory.
//
// It is independent of the model's own Forward. A model may have several, whose calls run one at a time.
type Unroll engine.Unroll

func (u *Unroll) engine() *engine.Unroll { return (*engine.Unroll)(u) }

// Unroll returns a new, empty Unroll. With a nil state, each sequence starts from the initial state. Otherwise it
// starts from state and advances it. No gradient flows into state, and nothing else may change it during a
// sequence.
func (m *Model) Unroll(state *State) (*Unroll, error) {
	made, err := m.engine().Unroll(state.engine())
	return (*Unroll)(made), err
}

// Forward takes one step, and keeps what Backward needs. The inputs are [batch, ...], with the same batch
// size for the whole sequence. options are as for Model.Forward, without State. Batch norm takes its
// statistics from each step alone.
func (u *Unroll) Forward(y rltools.Tensor, options *PassOptions, x ...rltools.Tensor) error {
	return u.engine().Forward(y, options.engine(), x...)
}

// Backward runs the backward pass of the latest remaining step. dy is the gradient of that step's output, apart from
// what flows through the recurrent state. If dx is given, it receives the gradient of each input; a zero Tensor
// skips one.
//
// Under rltools.CapabilityGradient it also adds to the parameter gradients. Those are complete, and optimizers
// accept them, only after the first step's Backward or after Finish.
func (u *Unroll) Backward(dy rltools.Tensor, options *BackwardOptions, dx ...rltools.Tensor) error {
	return u.engine().Backward(dy, options.engine(), dx...)
}

// LogProb is Model.LogProb for the latest remaining step.
func (u *Unroll) LogProb(dst rltools.Tensor) error { return u.engine().LogProb(dst) }

// Steps returns the number of steps that have not had their Backward yet.
func (u *Unroll) Steps() int { return u.engine().Steps() }

// Finish discards the remaining steps, and completes the parameter gradients of those that had their Backward.
func (u *Unroll) Finish() error { return u.engine().Finish() }
