package model

import (
	"math"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
)

// ZeroGradient clears the parameter gradients, which otherwise add up.
func (m *Model) ZeroGradient() error {
	return m.locked("zero_gradient", rltools.CapabilityGradient, func() error {
		m.store.Device.Fill(m.store.Gradients, 0)
		m.store.PartialGradients = false
		return nil
	})
}

// AddGradient adds source's parameter gradients to this model's. See CopyFrom for what may differ.
func (m *Model) AddGradient(source *Model) error {
	return m.paired("add_gradient", rltools.CapabilityGradient, source, func() error {
		return m.withLocal(source, source.store.Gradients, func(gradients backend.Buffer) {
			m.store.Device.Blend(m.store.Gradients, 1, gradients, 1)
			m.store.PartialGradients = m.store.PartialGradients || source.store.PartialGradients
		})
	})
}

// CopyGradient sets the parameter gradients to source's. See CopyFrom for what may differ.
func (m *Model) CopyGradient(source *Model) error {
	return m.paired("copy_gradient", rltools.CapabilityGradient, source, func() error {
		if source == m {
			return nil
		}
		return m.withLocal(source, source.store.Gradients, func(gradients backend.Buffer) {
			m.store.Device.Copy(m.store.Gradients, gradients)
			m.store.PartialGradients = source.store.PartialGradients
		})
	})
}

// GradientNorm returns the L2 norm of all parameter gradients together.
func (m *Model) GradientNorm() (norm float64, err error) {
	err = m.locked("gradient_norm", rltools.CapabilityGradient, func() error {
		norm = math.Sqrt(m.store.Device.SumSquares(m.store.Gradients))
		return nil
	})
	return norm, err
}

// ClipGradientNorm scales the gradients down, if need be, to an L2 norm of limit, and returns the
// norm that they had. If that is not finite, it changes nothing and returns rltools.ErrNotFinite.
func (m *Model) ClipGradientNorm(limit float64) (norm float64, err error) {
	if !(limit > 0) {
		return 0, fault.New(rltools.ErrArgument, "clip_gradient_norm: the limit must be positive, got %v", limit)
	}
	err = m.locked("clip_gradient_norm", rltools.CapabilityGradient, func() error {
		s := &m.store
		if norm = math.Sqrt(s.Device.SumSquares(s.Gradients)); math.IsNaN(norm) || math.IsInf(norm, 0) {
			return s.BlameGradient(s.Graph.Parameters, "nothing was clipped")
		}
		if norm > limit {
			s.Device.Blend(s.Gradients, 0, s.Gradients, limit/norm)
		}
		return nil
	})
	return norm, err
}
