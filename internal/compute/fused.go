package compute

import (
	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

// preActivation is where an op that ends in an activation caches the activation's input, and where
// its backward pass puts that input's gradient.
const preActivation = 0

// activationNeeds is the memory that a fused activation of n elements takes.
func activationNeeds(f rltools.Activation, n int, training bool) (needs Needs) {
	if training && f != rltools.Identity {
		needs.BackwardScratch[preActivation] = n
		if backend.NeedsInput(f) {
			needs.Cache[preActivation] = n
		}
	}
	return needs
}

// savedForActivation returns the tensor that the fused activation's derivative is computed from.
func savedForActivation(c *Call) backend.Buffer {
	if c.Cache[preActivation].Empty() {
		return c.Out
	}
	return c.Cache[preActivation]
}

// noMemory gives its Needs to an op that has none.
type noMemory struct{}

func (noMemory) Needs(Extent, bool) Needs { return Needs{} }
