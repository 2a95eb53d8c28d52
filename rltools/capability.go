package rltools

// Capability says which passes a model allows, and so which memory it holds.
type Capability uint8

const (
	// Gradient allows every pass, and optimizers.
	Gradient Capability = iota
	// Backward allows Forward and BackwardInput besides evaluation. It holds no parameter gradients.
	Backward
	// Forward allows Evaluate and EvaluateStep only.
	Forward
)

var capabilities = enum[Capability]{"capability", []string{"gradient", "backward", "forward"}}

// String returns the name used in Python and in files.
func (c Capability) String() string { return capabilities.name(c) }

// MarshalText implements encoding.TextMarshaler.
func (c Capability) MarshalText() ([]byte, error) { return capabilities.marshal(c) }

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Capability) UnmarshalText(text []byte) error { return capabilities.unmarshal(c, text) }

// Mode says whether a pass samples noise. The zero value leaves the choice to the pass:
// Forward takes ModeDefault, and Evaluate and EvaluateStep take ModeEvaluation.
type Mode uint8

const (
	// ModeDefault is for training; it samples noise.
	ModeDefault Mode = iota + 1
	// ModeRollout is for collecting experience; it samples noise.
	ModeRollout
	// ModeEvaluation is deterministic.
	ModeEvaluation
)
