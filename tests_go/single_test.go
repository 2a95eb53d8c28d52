package tests

import (
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

// A reset mask, even one that is clear, keeps a call off the path for single rows.
var generalPath = model.PassOptions{Reset: []bool{false}}

func TestSingleRowsGiveTheBitsOfTheGeneralPath(t *testing.T) {
	for _, r := range smallTable() {
		for _, place := range placements() {
			t.Run(r.name+" "+place.name, func(t *testing.T) {
				m := newProblem(t, r, 1, 1, 0).open(t, place.config).Model
				var states [4]*model.State
				for i := range states {
					states[i] = must(m.InitialState(1))
				}
				for step := range 6 {
					p := newProblem(t, r, 1, 1, uint64(step))
					if step == 3 { // Nothing may go stale when the parameters change and the workspace moves.
						setParameters(t, m, p.parameters)
						newProblem(t, r, 3, 5, 0).attach(m).evaluate(t)
					}
					got, want := p.attach(m), p.attach(m)
					require.NoError(t, m.EvaluateStep(got.y, states[step%2], nil, got.x...))
					require.NoError(t, m.EvaluateStep(want.y, states[2+step%2], &generalPath, want.x...))
					require.Equal(t, valuesOf(want.y), valuesOf(got.y), "step %d", step)
				}
			})
		}
	}
}

func TestSingleRowsAreCheckedLikeAnyOthers(t *testing.T) {
	plain := build(t, layers.Dense{Units: 3}, model.Config{}, []int{3})
	recurrent := build(t, layers.GRU{Units: 3}, model.Config{}, []int{3})
	state, err := recurrent.InitialState(1)
	require.NoError(t, err)
	pair, err := recurrent.InitialState(2)
	require.NoError(t, err)
	fresh := func(shape ...int) rltools.Tensor { return rltools.NewTensor(make([]float32, 3), shape...) }
	x, y := fresh(1, 3), fresh(1, 3)
	parameters, _ := plain.Flat()
	require.NoError(t, plain.Evaluate(y, nil, x))
	require.NoError(t, recurrent.EvaluateStep(y, state, nil, x))

	for _, bad := range []rltools.Tensor{
		{}, fresh(3), fresh(3, 1), fresh(2, 3), fresh(1, 1, 3), poisoned(rltools.Float64, 1, 3),
		rltools.NewTensor(make([]float32, 2), 1, 3),
	} {
		require.ErrorIs(t, plain.Evaluate(y, nil, bad), rltools.ErrShape)
		require.ErrorIs(t, plain.Evaluate(bad, nil, x), rltools.ErrShape)
	}
	require.ErrorIs(t, plain.Evaluate(y, nil, slices.Repeat([]rltools.Tensor{x}, 2)...), rltools.ErrShape)
	require.ErrorIs(t, plain.Evaluate(x, nil, x), rltools.ErrArgument)
	require.ErrorIs(t, plain.Evaluate(rltools.NewTensor(parameters.Float32()[:3], 1, 3), nil, x), rltools.ErrArgument)
	require.ErrorIs(t, plain.EvaluateStep(y, state, nil, x), rltools.ErrArgument)
	require.ErrorIs(t, recurrent.Evaluate(y, nil, x), rltools.ErrShape)
	require.ErrorIs(t, recurrent.EvaluateStep(y, pair, nil, x), rltools.ErrShape)
	require.ErrorIs(t, recurrent.EvaluateStep(y, state, &model.PassOptions{State: pair}, x), rltools.ErrArgument)
}

func TestGoroutinesStepSingleRowsAtOnce(t *testing.T) {
	m := build(t, layers.Sequential{layers.Dense{Units: 16}, layers.GRU{Units: 16}}, model.Config{}, []int{2})
	rollOut := func(seed int) (last []float32, err error) {
		x, y := rltools.NewTensor([]float32{float32(seed), 1}, 1, 2), poisoned(rltools.Float32, 1, 16)
		state, err := m.InitialState(1)
		for step := 0; step < 5000 && err == nil; step++ {
			if err = m.EvaluateStep(y, state, nil, x); err == nil && step%1000 == 0 {
				err = m.ResetForwardState()
			}
			x.Float32()[1] = float32(step%7) + y.Float32()[0]
		}
		return y.Float32(), err
	}
	var (
		group    sync.WaitGroup
		together [4][]float32
		failures [4]error
	)
	for i := range together {
		group.Go(func() { together[i], failures[i] = rollOut(i) })
	}
	group.Wait()
	for i := range together {
		alone, err := rollOut(i)
		require.NoError(t, err)
		require.NoError(t, failures[i])
		require.Equal(t, alone, together[i])
	}
}
