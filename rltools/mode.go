package rltools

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

var modes = enum[Mode]{"mode", []string{"unset", "default", "rollout", "evaluation"}}

// String returns the name used in Python, or "unset" for the zero value.
func (m Mode) String() string { return modes.name(m) }
