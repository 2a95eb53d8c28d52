package rltools

// Capability says which passes a model allows, and so which memory it allocates.
type Capability uint8

const (
	// CapabilityGradient allows every pass, and optimizers.
	CapabilityGradient Capability = iota
	// CapabilityBackward allows Forward and BackwardInput besides evaluation. It holds no parameter gradients.
	CapabilityBackward
	// CapabilityForward allows Evaluate and EvaluateStep only.
	CapabilityForward
)

var capabilities = enum[Capability]{"capability", []string{"gradient", "backward", "forward"}}

// String returns the name used in Python.
func (c Capability) String() string { return capabilities.name(c) }

// MarshalText implements encoding.TextMarshaler.
func (c Capability) MarshalText() ([]byte, error) { return capabilities.marshal(c) }

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Capability) UnmarshalText(text []byte) error { return capabilities.unmarshal(c, text) }
