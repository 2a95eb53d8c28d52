package flight

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu"
	"hyperdrone/rltools/flight/internal/sim"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

func brief(t *testing.T, change func(*TrainOptions)) *Trainer {
	o := DefaultTrainOptions()
	o.Iterations, o.Drones, o.Window = 12, 20, 16
	change(&o)
	trainer, err := NewTrainer(preset(t, "x500"), o)
	require.NoError(t, err)
	return trainer
}

func TestThreadsShareTheSameDrones(t *testing.T) {
	defer func(threads int) { require.NoError(t, cpu.SetThreads(threads)) }(cpu.Threads())
	var gradients [][]float32
	for _, threads := range []int{1, 3} {
		require.NoError(t, cpu.SetThreads(threads))
		trainer := brief(t, func(*TrainOptions) {})
		require.Len(t, trainer.shards, threads)
		_, err := trainer.Step()
		require.NoError(t, err)
		_, gradient := trainer.policy.Flat()
		gradients = append(gradients, gradient.Float32())
	}
	assert.InDeltaSlice(t, gradients[0], gradients[1], 1e-3)
	assert.NotZero(t, gradients[0][100])
}

func TestADivergingDroneDoesNotEndARun(t *testing.T) {
	trainer := brief(t, func(*TrainOptions) {})
	trainer.shards[0].world.begin(3, &sim.Body{Velocity: [3]float64{math.Inf(1)}})
	for !trainer.Done() {
		p, err := trainer.Step()
		require.NoError(t, err)
		require.True(t, finite(p.Cost+p.Error))
	}
	assert.Equal(t, trainer.iteration-1, trainer.optimizer.steps)
	found, err := trainer.policy.IsNaN(true)
	require.NoError(t, err)
	assert.False(t, found)
}

func TestABrokenPolicyEndsARun(t *testing.T) {
	o := DefaultTrainOptions()
	o.Drones, o.Window, o.From = 8, 8, brief(t, func(*TrainOptions) {}).policy
	parameters, _ := o.From.Flat()
	parameters.Float32()[0] = float32(math.NaN())
	_, _, err := Train(preset(t, "x500"), o)
	assert.ErrorIs(t, err, rltools.ErrNotFinite)
}

func TestAPolicyThatFailsIsAnError(t *testing.T) {
	o := DefaultTrainOptions()
	o.Iterations = 1
	policy, report, err := Train(preset(t, "x500"), o)
	require.ErrorIs(t, err, ErrFailed)
	assert.NotNil(t, policy)
	assert.False(t, report.Passed)
}

func TestUnusableSettingsAreRefused(t *testing.T) {
	for message, change := range map[string]func(*TrainOptions){
		"batch norm":          func(o *TrainOptions) { o.Network = layers.Sequential{layers.BatchNorm{}, layers.Dense{Units: 4}} },
		"4 actions":           func(o *TrainOptions) { o.Network = layers.Dense{Units: 3} },
		"no parameter":        func(o *TrainOptions) { o.Network = layers.Slice{Stop: 4} },
		"drones times window": func(o *TrainOptions) { o.Drones, o.Window = 1<<16, 1000 },
		"costs: sinking":      func(o *TrainOptions) { o.Costs.Sinking = math.NaN() },
		"must rise":           func(o *TrainOptions) { o.Path = [][4]float64{{1}, {1}} },
	} {
		o := DefaultTrainOptions()
		change(&o)
		_, err := NewTrainer(preset(t, "x500"), o)
		assert.ErrorContains(t, err, message)
	}
}

func forPX4(o *TrainOptions) {
	px4 := DefaultPX4Options()
	px4.Iterations, px4.Drones, px4.Window = o.Iterations, o.Drones, o.Window
	*o = px4
}

func TestPX4KeepsSettingsThatEqualTheGeneralDefaults(t *testing.T) {
	usual := DefaultTrainOptions().Options
	trainer := brief(t, func(o *TrainOptions) { forPX4(o); o.Options = usual })
	assert.Equal(t, usual.Costs, trainer.shards[0].world.Costs)
	assert.Equal(t, usual.Tasks.Dive, trainer.shards[0].world.Tasks.Dive)
	assert.Equal(t, usual.Tasks.Curves, trainer.shards[0].world.Tasks.Curves)
}

func TestAPX4PolicyFoldsItsScaling(t *testing.T) {
	trainer := brief(t, forPX4)
	for !trainer.Done() {
		_, err := trainer.Step()
		require.NoError(t, err)
	}
	folded, err := trainer.Policy()
	require.NoError(t, err)
	assert.Len(t, operations(folded), 3)
	again := brief(t, func(o *TrainOptions) { forPX4(o); o.From = folded }).policy

	x, want, got := rltools.Zeros[float32](5, 1, Observations), rltools.Zeros[float32](5, 1, Actions), rltools.Zeros[float32](5, 1, Actions)
	for i := range x.Float32() {
		x.Float32()[i] = float32(math.Sin(float64(i)))
	}
	require.NoError(t, trainer.policy.Evaluate(want, nil, x))
	for _, m := range []*model.Model{folded, again} {
		require.NoError(t, m.Evaluate(got, nil, x))
		assert.InDeltaSlice(t, want.Float32(), got.Float32(), 1e-6)
	}

	o, a := DefaultPX4Options(), preset(t, "x500")
	o.From = trainer.policy
	_, err = NewTrainer(a, o)
	require.ErrorContains(t, err, "must have PX4's network")
	o.From, a.Rotors[0], a.Rotors[2] = nil, a.Rotors[2], a.Rotors[0]
	_, err = NewTrainer(a, o)
	assert.ErrorContains(t, err, "front right, back right")
}
