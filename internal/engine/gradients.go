package engine

import (
	"math"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

func (m *Model) ZeroGradient() error {
	return m.locked("zero_gradient", rltools.CapabilityGradient, func() error {
		m.device.Fill(m.gradients, 0)
		m.startGradients(false)
		return nil
	})
}

func (m *Model) AddGradient(source *Model) error {
	return m.paired("add_gradient", rltools.CapabilityGradient, source, func() error {
		return m.withLocal(source, source.gradients, func(gradients backend.Buffer) {
			m.device.Blend(m.gradients, 1, gradients, 1)
			m.partial = m.partial || source.incomplete()
		})
	})
}

func (m *Model) CopyGradient(source *Model) error {
	return m.paired("copy_gradient", rltools.CapabilityGradient, source, func() error {
		if source == m {
			return nil
		}
		return m.withLocal(source, source.gradients, func(gradients backend.Buffer) {
			m.device.Copy(m.gradients, gradients)
			m.startGradients(source.incomplete())
		})
	})
}

func (m *Model) GradientNorm() (norm float64, err error) {
	err = m.locked("gradient_norm", rltools.CapabilityGradient, func() error {
		norm = math.Sqrt(m.device.SumSquares(m.gradients))
		return m.checkUnrolls()
	})
	return norm, err
}

func (m *Model) ClipGradientNorm(limit float64) (norm float64, err error) {
	if !(limit > 0) {
		return 0, fault.New(rltools.ErrArgument, "clip_gradient_norm: the limit must be positive, got %v", limit)
	}
	err = m.locked("clip_gradient_norm", rltools.CapabilityGradient, func() error {
		if err := m.checkUnrolls(); err != nil {
			return err
		}
		if norm = math.Sqrt(m.device.SumSquares(m.gradients)); math.IsNaN(norm) || math.IsInf(norm, 0) {
			return m.blameGradient(m.graph.Parameters, "nothing was clipped")
		}
		if norm > limit {
			m.device.Blend(m.gradients, 0, m.gradients, limit/norm)
		}
		return nil
	})
	return norm, err
}

// startGradients records that all the gradients have been overwritten.
func (m *Model) startGradients(partial bool) {
	m.partial, m.unfinished = partial, 0
	m.clearings++
}

func (m *Model) incomplete() bool { return m.partial || m.unfinished > 0 }

// checkUnrolls returns an error if an Unroll has added only part of its gradients.
func (m *Model) checkUnrolls() error {
	if m.unfinished > 0 {
		return fault.New(rltools.ErrCallOrder, "the gradients are incomplete, as an unroll has gone only part of the way back; finish it, or call zero_gradient")
	}
	return nil
}

// MarkPartial makes optimizers refuse the gradients until they are cleared.
func (m *Model) MarkPartial() error {
	return m.locked("gradients", rltools.CapabilityGradient, func() error { m.partial = true; return nil })
}

// blameGradient returns the error for a gradient norm that is not finite, naming the first of the
// parameters that causes it.
func (m *Model) blameGradient(parameters []graph.Parameter, outcome string) error {
	for _, p := range parameters {
		if !(m.device.SumSquares(m.gradients.Slice(p.Offset, p.Len())) <= math.MaxFloat64) {
			return fault.New(rltools.ErrNotFinite, "the gradient of %q is not finite; %s", p.Name, outcome)
		}
	}
	return fault.New(rltools.ErrNotFinite, "the gradient's norm is not finite; %s", outcome)
}
