package tests

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"

	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint"
	"hyperdrone/rltools/model"
)

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	for _, r := range table() {
		if r.approximateSlope || r.large {
			continue
		}
		t.Run(r.name, func(t *testing.T) { checkFiniteDifferences(t, newProblem(t, r, 4, 2, 1)) })
	}
}

func checkFiniteDifferences(t *testing.T, p *problem) {
	want, s := p.solve(t), p.open(t, model.Config{DType: rltools.Float64})
	weights := slices.Concat(p.dy, p.dLogProb)
	settings := &fd.Settings{Formula: fd.Central, Step: 1e-6}

	var dx []float64
	for i, x := range s.x {
		dx = append(dx, fd.Gradient(nil, func(values []float64) float64 {
			copy(x.Float64(), values)
			return floats.Dot(s.forward(t), weights)
		}, p.x[i], settings)...)
		copy(x.Float64(), p.x[i])
	}
	requireClose(t, dx, want.dx, 1e-7, "input gradients")

	if len(p.parameters) == 0 {
		return
	}
	gradients := fd.Gradient(nil, func(values []float64) float64 {
		setParameters(t, s.Model, values)
		return floats.Dot(s.forward(t), weights)
	}, p.parameters, settings)
	rest := gradients
	for _, parameter := range s.Parameters() {
		if parameter.Category == rltools.CategoryConstant {
			clear(rest[:count(parameter.Shape)])
		}
		rest = rest[count(parameter.Shape):]
	}
	requireClose(t, gradients, want.gradients, 1e-7, "parameter gradients")
}

func TestConformance(t *testing.T) {
	for _, r := range table() {
		steps, batch := 5, 3
		if r.large {
			steps, batch = 1, 2
		}
		t.Run(r.name, func(t *testing.T) { checkEverywhere(t, newProblem(t, r, steps, batch, 2)) })
	}
}

// checkEverywhere takes a problem through each pass, capability, dtype and device, and through a file.
func checkEverywhere(t *testing.T, p *problem) {
	want := p.solve(t)
	for _, place := range placements() {
		for _, capability := range []rltools.Capability{rltools.CapabilityForward, rltools.CapabilityBackward, rltools.CapabilityGradient} {
			if p.large && capability != rltools.CapabilityGradient {
				continue
			}
			t.Run(place.name+" "+capability.String(), func(t *testing.T) {
				place.config.Capability = capability
				s := p.open(t, place.config)
				checkPasses(t, p, s, want, place.tolerance)

				path := filepath.Join(t.TempDir(), "model.safetensors")
				require.NoError(t, checkpoint.Save(path, s.Model))
				loaded, err := checkpoint.Load(path, checkpoint.LoadOptions{Capability: capability, Device: place.config.Device})
				require.NoError(t, err)
				require.Equal(t, s.Layer(), loaded.Model.Layer())
				require.Equal(t, s.evaluate(t), p.attach(loaded.Model).evaluate(t))
			})
		}
	}
}

func checkPasses(t *testing.T, p *problem, s *trial, want results, tolerance float64) {
	capability := s.Config().Capability
	requireClose(t, want.evaluated, s.evaluate(t), tolerance, "evaluate")
	requireClose(t, want.evaluated, s.stepwise(t), tolerance, "evaluate_step")
	if capability == rltools.CapabilityForward {
		require.ErrorIs(t, s.Forward(s.y, &s.options, s.x...), rltools.ErrCapability)
		require.ErrorIs(t, s.BackwardInput(s.dy, &s.back, s.dx...), rltools.ErrCapability)
		return
	}

	require.ErrorIs(t, s.BackwardInput(s.dy, &s.back, s.dx...), rltools.ErrCallOrder)
	requireClose(t, want.forward, s.forward(t), tolerance, "forward")
	s.stepwise(t) // evaluation in between must not disturb the backward passes
	require.NoError(t, s.BackwardInput(s.dy, &s.back, s.dx...))
	requireClose(t, want.dx, valuesOf(s.dx...), tolerance, "backward_input")
	for i := range s.dx {
		alone := make([]rltools.Tensor, len(s.dx))
		alone[i] = p.attach(s.Model).dx[i]
		require.NoError(t, s.BackwardInput(s.dy, &s.back, alone...))
		requireClose(t, valuesOf(s.dx[i]), valuesOf(alone[i]), tolerance, "one input's gradient alone")
	}
	again := p.attach(s.Model).y
	require.NoError(t, s.Output(again))
	require.Equal(t, valuesOf(s.y), valuesOf(again), "the last output")
	if capability == rltools.CapabilityBackward {
		require.ErrorIs(t, s.Backward(s.dy, &s.back), rltools.ErrCapability)
		require.ErrorIs(t, s.BackwardFull(s.dy, &s.back, s.dx...), rltools.ErrCapability)
		return
	}

	require.Zero(t, floats.Norm(inOrder(t, s.Model, s.GradientDict), 1), "backward_input touched the parameter gradients")
	require.NoError(t, s.Backward(s.dy, &s.back))
	requireClose(t, want.gradients, inOrder(t, s.Model, s.GradientDict), tolerance, "backward")
	dx := p.attach(s.Model).dx
	require.NoError(t, s.BackwardFull(s.dy, &s.back, dx...))
	requireClose(t, want.dx, valuesOf(dx...), tolerance, "backward_full's input gradients")
	twice := floats.ScaleTo(make([]float64, len(want.gradients)), 2, want.gradients)
	requireClose(t, twice, inOrder(t, s.Model, s.GradientDict), tolerance, "accumulated gradients")

	require.Equal(t, valuesOf(p.attach(s.Model).x...), valuesOf(s.x...), "a pass changed its inputs")
	require.Equal(t, valuesOf(p.attach(s.Model).dy), valuesOf(s.dy), "a pass changed dy")
}

func TestEmptyBatch(t *testing.T) {
	for _, r := range table() {
		t.Run(r.name, func(t *testing.T) {
			s := newProblem(t, r, 3, 0, 3).open(t, model.Config{})
			require.Empty(t, s.evaluate(t))
			require.Empty(t, s.forward(t))
			require.NoError(t, s.BackwardFull(s.dy, &s.back, s.dx...))
			require.Zero(t, floats.Norm(inOrder(t, s.Model, s.GradientDict), 1))
		})
	}
}
