package tests

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

func thereAndBack(u *model.Unroll, steps []*trial) (err error) {
	for _, s := range steps {
		err = errors.Join(err, u.Forward(s.y, &s.options, s.x...))
	}
	for _, s := range slices.Backward(steps) {
		err = errors.Join(err, u.Backward(s.dy, &s.back, s.dx...))
	}
	return err
}

func TestUnrollMatchesAWholeSequence(t *testing.T) {
	for _, r := range smallTable() {
		if r.noise == nil {
			r.mode = rltools.ModeEvaluation // Batch statistics would be those of each step.
		}
		p := newProblem(t, r, 3, 4, 9)
		want := p.solve(t)
		for _, place := range placements() {
			t.Run(r.name+"/"+place.name, func(t *testing.T) {
				s := p.open(t, place.config)
				u, err := s.Unroll(nil)
				require.NoError(t, err)
				require.NoError(t, thereAndBack(u, s.steps()))
				requireClose(t, want.forward[:s.y.Len()], valuesOf(s.y), place.tolerance, "y")
				requireClose(t, want.dx, valuesOf(s.dx...), place.tolerance, "dx")
				requireClose(t, want.gradients, inOrder(t, s.Model, s.GradientDict), place.tolerance, "gradients")
			})
		}
	}
}

func TestSeveralOutputsAreConcatenated(t *testing.T) {
	image := layers.Sequential{layers.Dense{Units: 6}, layers.Unflatten{Shape: []int{2, 3}}}
	apart := build(t, layers.Parallel{Branches: []rltools.Layer{image, layers.Dense{Units: 1}}, Separate: true}, model.Config{}, []int{2})
	joined := build(t, layers.Parallel{Branches: []rltools.Layer{image[:1], layers.Dense{Units: 1}}}, model.Config{}, []int{2})
	require.Equal(t, [][]int{{2, 3}, {1}}, apart.OutputShapes())
	x, got, want := rltools.NewTensor([]float32{1, 2, 3, 4}, 2, 2), rltools.Zeros[float32](2, 7), rltools.Zeros[float32](2, 7)
	require.NoError(t, errors.Join(apart.Evaluate(got, nil, x), joined.Evaluate(want, nil, x)))
	require.Equal(t, want.Float32(), got.Float32())
}

func TestAZeroUnrollIsRefused(t *testing.T) {
	for _, u := range []*model.Unroll{nil, {}} {
		require.ErrorIs(t, u.Forward(rltools.Tensor{}, nil), rltools.ErrArgument)
		require.ErrorIs(t, u.Backward(rltools.Tensor{}, nil), rltools.ErrArgument)
		require.ErrorIs(t, u.Finish(), rltools.ErrArgument)
	}
}
