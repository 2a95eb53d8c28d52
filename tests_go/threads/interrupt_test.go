package threads

import (
	"bytes"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"hyperdrone/internal/interrupt"
	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
	"hyperdrone/rltools/optim"
)

var word atomic.Uint32

func init() { interrupt.Connect(&word, func() bool { return true }) }

// interrupted asks a call to stop after a delay, as Python's Ctrl-C does, and reports whether it did.
func interrupted(t *testing.T, bits uint32, delay time.Duration, call func() error) bool {
	word.Store(interrupt.Watched | bits)
	asked := make(chan struct{})
	timer := time.AfterFunc(delay, func() { word.Or(interrupt.Requested); close(asked) })
	err := call()
	if !timer.Stop() {
		<-asked
	}
	stopped := word.Swap(0)&interrupt.Stopped != 0
	require.Equal(t, stopped, err != nil, err)
	return stopped
}

// stopEverLater stops a call, each time a little later, until it gets to its end.
func stopEverLater(t *testing.T, call func() error, afterStop func()) {
	require.True(t, interrupted(t, interrupt.Requested, 0, call))
	for delay := 50 * time.Microsecond; ; delay += delay / 2 {
		if afterStop(); !interrupted(t, 0, delay, call) {
			return
		}
	}
}

func TestStoppedPassesLeaveNoTrace(t *testing.T) {
	useThreads(t, 2)
	const steps, batch = 20, 24
	x := gaussian(steps, batch, features)
	for name, pass := range map[string]func(*model.Model, rltools.Tensor, *model.PassOptions, ...rltools.Tensor) error{
		"evaluate": (*model.Model).Evaluate,
		"forward":  (*model.Model).Forward,
		"statistics": func(m *model.Model, _ rltools.Tensor, _ *model.PassOptions, x ...rltools.Tensor) error {
			return m.UpdateStatistics(nil, x...)
		},
	} {
		// outcome is the output, the checkpoint, which holds the noise's position, and what the state leads to.
		outcome := func(run func(m *model.Model, call func() error)) []any {
			m := build(t, policy(24), model.Config{}, features)
			y, next, options := zeros(steps, batch, actions), zeros(steps, batch, actions), model.PassOptions{Mode: rltools.ModeDefault}
			options.State = must(m.InitialState(batch))
			run(m, func() error { return pass(m, y, &options, x) })
			var file bytes.Buffer
			require.NoError(t, checkpoint.Write(&file, m))
			require.NoError(t, m.Evaluate(next, &options, x))
			return []any{y.Float32(), file.Bytes(), next.Float32()}
		}
		require.Equal(t,
			outcome(func(_ *model.Model, call func() error) { require.NoError(t, call()) }),
			outcome(func(m *model.Model, call func() error) {
				stopEverLater(t, call, func() { require.ErrorIs(t, m.Output(zeros(steps, batch, actions)), rltools.ErrCallOrder) })
			}), name)
	}
}

func TestAStoppedBackwardBarsStepsUntilTheGradientsAreCleared(t *testing.T) {
	useThreads(t, 2)
	const steps, batch = 20, 24
	m, copied := build(t, policy(24), model.Config{}, features), build(t, policy(24), model.Config{}, features)
	sgd, copiedSGD := must(optim.NewSGD(m, optim.SGDOptions{LR: 1})), must(optim.NewSGD(copied, optim.SGDOptions{LR: 1}))
	dy := gaussian(steps, batch, actions)
	backward := func() error { return m.Backward(dy, nil) }
	require.NoError(t, m.Forward(zeros(steps, batch, actions), nil, gaussian(steps, batch, features)))
	require.False(t, interrupted(t, interrupt.Tentative|interrupt.Requested, 0, backward), "it could not be repeated")
	whole := values(m.GradientDict())

	stopEverLater(t, backward, func() {
		require.ErrorIs(t, sgd.Step(), rltools.ErrCallOrder)
		for _, take := range []func(*model.Model) error{copied.CopyGradient, copied.AddGradient} {
			require.NoError(t, copied.ZeroGradient())
			require.NoError(t, take(m))
			require.ErrorContains(t, copiedSGD.Step(), "zero_gradient")
		}
		require.NoError(t, m.ZeroGradient())
	})
	require.Equal(t, whole, values(m.GradientDict()))
	require.True(t, interrupted(t, interrupt.Requested, 0, func() error { return m.BackwardInput(dy, nil, zeros(steps, batch, features)) }))
	require.NoError(t, sgd.Step())
}

func TestAStoppedSaveKeepsTheOldFileAndAStoppedLoadGivesNoModel(t *testing.T) {
	folder := t.TempDir()
	path, m := filepath.Join(folder, "policy.safetensors"), build(t, layers.Dense{Units: 512}, model.Config{}, 512)
	require.NoError(t, os.WriteFile(path, []byte("old"), 0o600))
	stopEverLater(t, func() error { return checkpoint.Save(path, m) }, func() {
		require.Equal(t, "old", string(must(os.ReadFile(path))))
		require.Len(t, must(os.ReadDir(folder)), 1)
	})
	var loaded *checkpoint.Loaded
	load := func() (err error) { loaded, err = checkpoint.Load(path, checkpoint.LoadOptions{}); return err }
	stopEverLater(t, load, func() { require.Nil(t, loaded) })
	require.Equal(t, values(m.StateDict()), values(loaded.Model.StateDict()))
}

func TestAStoppedInitWeightsLeavesNoTrace(t *testing.T) {
	m, want := build(t, policy(64), model.Config{}, features), build(t, policy(64), model.Config{Seed: 1}, features)
	require.NoError(t, m.Forward(zeros(2, 2, actions), nil, gaussian(2, 2, features))) // which draws noise
	saved := func() []byte {
		var file bytes.Buffer
		require.NoError(t, checkpoint.Write(&file, m))
		return file.Bytes()
	}
	before := saved()
	stopEverLater(t, func() error { return m.InitWeights(1) }, func() {
		require.True(t, bytes.Equal(before, saved()))
		require.NoError(t, m.Backward(gaussian(2, 2, actions), nil))
	})
	require.Equal(t, values(want.StateDict()), values(m.StateDict()))
}

func TestChangesOfAllParametersAreNeverStoppedHalfway(t *testing.T) {
	m, source := build(t, policy(4), model.Config{}, features), build(t, policy(4), model.Config{Seed: 1}, features)
	want, tensors := values(source.StateDict()), must(source.StateDict())
	for _, change := range []func() error{
		func() error { return m.LoadStateDict(tensors) }, func() error { return m.CopyFrom(source) },
	} {
		require.NoError(t, m.InitWeights(2))
		require.False(t, interrupted(t, interrupt.Requested, 0, change))
		require.Equal(t, want, values(m.StateDict()))
	}
}
