package model

import (
	"hyperdrone/rltools"
)

// Parameters lists the model's parameters, in the order of its layers.
func (m *Model) Parameters() []rltools.Parameter { return m.engine().Parameters() }

// StateDict returns a copy of every parameter by name, row-major in its documented shape.
func (m *Model) StateDict() (map[string]rltools.Tensor, error) { return m.engine().StateDict() }

// GradientDict is StateDict for the parameters' gradients.
func (m *Model) GradientDict() (map[string]rltools.Tensor, error) { return m.engine().GradientDict() }

// LoadStateDict sets every parameter, converting the dtype. It changes nothing unless the names
// and shapes are exactly the model's, and its dtype can hold the values.
func (m *Model) LoadStateDict(tensors map[string]rltools.Tensor) error {
	return m.engine().LoadStateDict(tensors)
}

// InitWeights gives the model the parameters and the noise of a new one with that seed.
// Gradients stay as they are. It needs room for one more copy of the parameters.
func (m *Model) InitWeights(seed uint64) error { return m.engine().InitWeights(seed) }

// IsNaN reports whether a parameter is NaN or, unless parametersOnly, a gradient or anything that the
// last Forward computed.
func (m *Model) IsNaN(parametersOnly bool) (found bool, err error) {
	return m.engine().IsNaN(parametersOnly)
}

// Flat returns the blocks that hold all parameters and all their gradients, without copying; see
// rltools.Parameter for the layout. gradients is the zero Tensor unless the capability is
// rltools.CapabilityGradient. Writes take effect at once, but a model of capability rltools.CapabilityForward
// must not be written to. For a model on a GPU the blocks are in GPU memory, and are valid only while the
// model is reachable.
func (m *Model) Flat() (parameters, gradients rltools.Tensor) { return m.engine().Flat() }

// CopyFrom sets the parameters to source's. The two may differ in dtype, capability and device,
// but not in the names and shapes of their parameters.
func (m *Model) CopyFrom(source *Model) error { return m.engine().CopyFrom(source.engine()) }

// PolyakUpdate sets every parameter to rho·itself + (1-rho)·source's, constants included.
func (m *Model) PolyakUpdate(source *Model, rho float64) error {
	return m.engine().PolyakUpdate(source.engine(), rho)
}

// AbsDiff returns the sum of the absolute differences between the two models' parameters.
func (m *Model) AbsDiff(other *Model) (sum float64, err error) {
	return m.engine().AbsDiff(other.engine())
}

// BranchNoise switches the model to a new stream of noise, which depends only on n and on the position in its
// current stream. Workers that load the same file would otherwise draw the same noise; give each its own n.
func (m *Model) BranchNoise(n uint64) error { return m.engine().BranchNoise(n) }

// ZeroGradient clears the parameter gradients, which otherwise accumulate.
func (m *Model) ZeroGradient() error { return m.engine().ZeroGradient() }

// AddGradient adds source's parameter gradients to this model's. See CopyFrom for what may differ.
func (m *Model) AddGradient(source *Model) error { return m.engine().AddGradient(source.engine()) }

// CopyGradient sets the parameter gradients to source's. See CopyFrom for what may differ.
func (m *Model) CopyGradient(source *Model) error { return m.engine().CopyGradient(source.engine()) }

// GradientNorm returns the L2 norm of all parameter gradients together.
func (m *Model) GradientNorm() (norm float64, err error) { return m.engine().GradientNorm() }

// ClipGradientNorm scales the gradients down, if need be, to an L2 norm of limit, and returns the
// norm that they had. If that is not finite, it changes nothing and returns rltools.ErrNotFinite.
func (m *Model) ClipGradientNorm(limit float64) (norm float64, err error) {
	return m.engine().ClipGradientNorm(limit)
}
