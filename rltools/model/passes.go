package model

import (
	"hyperdrone/internal/engine"
	"hyperdrone/rltools"
)

// PassOptions holds the optional arguments of Evaluate, EvaluateStep and Forward. It may be nil.
type PassOptions struct {
	Mode rltools.Mode
	// Reset has one entry for each row, by step and then by batch. A set entry replaces the state
	// that enters that step with the initial state, and no gradient crosses it.
	Reset []bool
	// State is where a sequence starts, instead of the initial state. It is advanced to the end of
	// the sequence; no gradient flows into it.
	State *State
	// Noise replaces the numbers that the model's only sampling layer would draw.
	// It has the shape of that layer's output.
	Noise rltools.Tensor
}

// BackwardOptions holds the optional arguments of the backward passes. It may be nil.
type BackwardOptions struct {
	// DLogProb is the gradient of the loss with respect to LogProb.
	DLogProb rltools.Tensor
}

// StatisticsOptions holds the optional arguments of UpdateStatistics. It may be nil.
type StatisticsOptions struct {
	// PriorRows is the number of rows that the current statistics were computed from. With 0 they are replaced.
	PriorRows *int64
}

func (o *BackwardOptions) engine() *engine.BackwardOptions {
	if o == nil {
		return nil
	}
	return &engine.BackwardOptions{DLogProb: o.DLogProb}
}

func (o *PassOptions) engine() *engine.PassOptions {
	if o == nil {
		return nil
	}
	return &engine.PassOptions{Mode: o.Mode, Reset: o.Reset, State: o.State.engine(), Noise: o.Noise}
}

// UpdateStatistics merges a batch into the mean and precision of every Standardize layer that is not frozen,
// so that they describe all the rows given so far. The model counts those rows. Statistics that were set
// without a count, such as by LoadStateDict, need PriorRows. Each layer sees what reaches it in evaluation
// mode, before this update.
func (m *Model) UpdateStatistics(options *StatisticsOptions, x ...rltools.Tensor) error {
	return m.engine().UpdateStatistics((*engine.StatisticsOptions)(options), x...)
}

// Evaluate writes the output for the inputs x to y, and keeps nothing for a backward pass.
func (m *Model) Evaluate(y rltools.Tensor, options *PassOptions, x ...rltools.Tensor) error {
	return m.engine().Evaluate(y, options.engine(), x...)
}

// EvaluateStep is Evaluate for one step: the inputs are [batch, ...], and state is advanced.
func (m *Model) EvaluateStep(y rltools.Tensor, state *State, options *PassOptions, x ...rltools.Tensor) error {
	return m.engine().EvaluateStep(y, state.engine(), options.engine(), x...)
}

// Forward is Evaluate, but keeps what the backward passes need, a copy of the inputs included.
// A model keeps only its last Forward, so goroutines that train at the same time need a model each.
func (m *Model) Forward(y rltools.Tensor, options *PassOptions, x ...rltools.Tensor) error {
	return m.engine().Forward(y, options.engine(), x...)
}

// Output writes the last Forward's result to dst again.
func (m *Model) Output(dst rltools.Tensor) error { return m.engine().Output(dst) }

// ResetForwardState discards the last Forward, and releases the model's working memory.
func (m *Model) ResetForwardState() error { return m.engine().ResetForwardState() }

// LogProb writes the log-probability of each action that the last Forward sampled. dst has the
// shape of the model's only SampleAndSquash layer's output, without the last axis.
func (m *Model) LogProb(dst rltools.Tensor) error { return m.engine().LogProb(dst) }

// Backward adds the parameter gradients for dy, the gradient of the last Forward's output.
// After one Forward, the backward passes may be repeated in any order until the parameters change.
func (m *Model) Backward(dy rltools.Tensor, options *BackwardOptions) error {
	return m.engine().Backward(dy, options.engine())
}

// BackwardInput writes the gradient of each input to dx and does not change the parameter
// gradients. A zero Tensor in dx skips that input.
func (m *Model) BackwardInput(dy rltools.Tensor, options *BackwardOptions, dx ...rltools.Tensor) error {
	return m.engine().BackwardInput(dy, options.engine(), dx...)
}

// BackwardFull is Backward and BackwardInput in one pass.
func (m *Model) BackwardFull(dy rltools.Tensor, options *BackwardOptions, dx ...rltools.Tensor) error {
	return m.engine().BackwardFull(dy, options.engine(), dx...)
}
