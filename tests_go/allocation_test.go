//go:build !race

package tests

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/internal/allocations"
	"hyperdrone/rltools"
	"hyperdrone/rltools/loss"
	"hyperdrone/rltools/optim"
)

func TestRepeatedCallsAllocateNothing(t *testing.T) {
	for _, r := range smallTable() {
		large, small := newProblem(t, r, 6, 40, 4), newProblem(t, r, 1, 1, 4)
		places := placements()
		rounded := places[len(places)-1]
		rounded.name, rounded.config.Matmul = "bfloat16", rltools.MatmulBFloat16
		for _, place := range append(places, rounded) {
			t.Run(r.name+" "+place.name, func(t *testing.T) {
				s, target := large.open(t, place.config), large.open(t, place.config)
				one := small.attach(s.Model)
				state, err := s.InitialState(1)
				require.NoError(t, err)
				adam, err := optim.NewAdam(s.Model, optim.AdamOptions{})
				require.NoError(t, err)
				unroll, err := s.Unroll(nil)
				require.NoError(t, err)
				steps := s.steps()
				calls := func() {
					var onStack [4]rltools.Tensor // as Python's calls have them
					evaluated, forward := s.Evaluate(s.y, &s.options, s.x...), s.Forward(s.y, &s.options, s.x...)
					_, lost := loss.MSE(s.dy, s.y, target.dy, nil)
					err = errors.Join(err, evaluated, forward, lost,
						s.ZeroGradient(), s.Backward(s.dy, &s.back), s.BackwardInput(s.dy, &s.back, append(onStack[:0], s.dx...)...),
						s.BackwardFull(s.dy, &s.back, s.dx...), adam.Step(), target.PolyakUpdate(s.Model, 0.9),
						s.EvaluateStep(one.y, state, nil, one.x...), state.Reset(one.options.Reset), thereAndBack(unroll, steps))
				}
				found := allocations.Of(5, calls)
				require.NoError(t, err)
				require.Empty(t, found)
			})
		}
	}
}
