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

// steps cuts a trial's tensors into one trial for each step, in the same memory.
func (s *trial) steps() []*trial {
	steps := make([]*trial, s.y.Shape()[0])
	for i := range steps {
		part := func(t rltools.Tensor) rltools.Tensor {
			n := t.Len() / len(steps)
			switch {
			case t.IsZero():
				return t
			case t.DType() == rltools.Float64:
				return rltools.NewTensor(t.Float64()[i*n:][:n], t.Shape()[1:]...)
			default:
				return rltools.NewTensor(t.Float32()[i*n:][:n], t.Shape()[1:]...)
			}
		}
		batch := s.y.Shape()[1]
		step := &trial{y: part(s.y), dy: part(s.dy), back: model.BackwardOptions{DLogProb: part(s.back.DLogProb)}}
		step.options = model.PassOptions{Mode: s.options.Mode, Reset: s.options.Reset[i*batch:][:batch], Noise: part(s.options.Noise)}
		for j := range s.x {
			step.x, step.dx = append(step.x, part(s.x[j])), append(step.dx, part(s.dx[j]))
		}
		steps[i] = step
	}
	return steps
}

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
	for _, r := range table() {
		if r.large {
			continue // its layers have rows of their own
		}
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
