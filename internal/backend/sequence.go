package backend

// Sequencer is a Device that can run a recurrent layer over all its steps at once. Each method
// returns false, having done nothing, where the steps are better run one by one. Both ways keep the
// same things for the backward pass.
type Sequencer interface {
	Sequence(op Sequence) bool
	// SequenceBackward reads op as Sequence left it, except for Y and State.
	SequenceBackward(op Sequence, d SequenceGradients) bool
}

// Cell is a kind of recurrent layer.
type Cell uint8

// The cells are those of GRUCell, without and with Fast, and of LSTMCell.
const (
	GRU Cell = iota
	FastGRU
	LSTM
	// ResetBeforeGRU has n = tanh(a_n + Wₙ(r·h) + bₙ). No Sequencer or Binder is given it.
	ResetBeforeGRU
)

// MarshalText gives the name that Python reads.
func (c Cell) MarshalText() ([]byte, error) {
	return []byte([]string{"gru", "fast_gru", "lstm", "reset_before_gru"}[c]), nil
}

// Projection is the weights [in, gates] and biases [gates] of an Affine, or their gradients.
type Projection struct{ Weights, Biases Buffer }

// Sequence is, for each step: ResetRows on the state, both projections, and the cell.
// Arrays of two are the hidden state, and an LSTM's cell state.
type Sequence struct {
	Cell                    Cell
	Steps, Batch, In, Units int
	Input, Hidden           Projection
	Initial                 [2]Buffer // [Units]
	X                       Buffer    // [Steps, Batch, In]
	Reset                   Buffer    // [Steps, Batch], optional
	State                   [2]Buffer // [Batch, Units], advanced in place
	Y                       Buffer    // [Steps, Batch, Units], written

	// These are written for the backward pass, or else all left out.
	Gates   Buffer    // [Steps, Batch, gates]
	History [2]Buffer // [Steps, Batch, Units]: the state that enters each step
	Saved   Buffer    // [Steps, Batch, Units]: HiddenN or CellTanh
}

// SequenceGradients holds the gradients of a Sequence. Each result is optional.
type SequenceGradients struct {
	Y             Buffer
	X             Buffer     // written
	Input, Hidden Projection // added to
	Initial       [2]Buffer  // added to
	ThroughReLU   bool       // only for a ReLUFuser
}
