package rl

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/stat"

	"hyperdrone/internal/parallel"
	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint"
	"hyperdrone/rltools/layers"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func smallPPO(actor rltools.Layer) func(Environment) (*Agent, error) {
	return func(env Environment) (*Agent, error) {
		o := DefaultPPOOptions()
		o.Hidden, o.Actor.Layer, o.Rollout, o.BatchSize, o.Epochs, o.Sequence = []int{8}, actor, 25, 20, 2, 7
		return NewPPO(env, o)
	}
}

func smallReplay() ReplayOptions {
	o := defaultReplayOptions()
	o.Hidden, o.Warmup, o.BatchSize, o.BufferSize, o.Updates = []int{8}, 20, 8, 100, 0.3
	return o
}

var makers = map[string]func(Environment) (*Agent, error){
	"ppo":  smallPPO(nil),
	"gru":  smallPPO(layers.GRU{Units: 6, AutoResetAfter: 11}),
	"lstm": smallPPO(layers.LSTM{Units: 6}),
	"sac": func(env Environment) (*Agent, error) {
		o := DefaultSACOptions()
		o.ReplayOptions = smallReplay()
		return NewSAC(env, o)
	},
	"td3": func(env Environment) (*Agent, error) {
		o := DefaultTD3Options()
		o.ReplayOptions = smallReplay()
		return NewTD3(env, o)
	},
}

func eachAgent(t *testing.T, test func(t *testing.T, create func(Environment) (*Agent, error))) {
	for name, create := range makers {
		t.Run(name, func(t *testing.T) { test(t, create) })
	}
}

func policyBytes(t *testing.T, a *Agent) []byte {
	var file bytes.Buffer
	require.NoError(t, checkpoint.Write(&file, must(a.Policy())))
	return file.Bytes()
}

func TestResumesBitForBitFromAnyPoint(t *testing.T) {
	eachAgent(t, func(t *testing.T, create func(Environment) (*Agent, error)) {
		const steps = 750
		whole, path := must(create(must(NewPendulum(3)))), filepath.Join(t.TempDir(), "agent.zip")
		require.NoError(t, whole.Learn(steps))
		a, random := must(create(must(NewPendulum(3)))), rand.New(rand.NewPCG(1, 2))
		for a.Steps() < steps-60 {
			for range 1 + random.IntN(20) {
				require.NoError(t, a.Step())
			}
			if a.Phase() == Acting && random.IntN(2) == 0 {
				must(a.Actions())
			}
			require.NoError(t, a.Save(path, nil))
			a = must(Load(path, must(NewPendulum(3))))
		}
		require.NoError(t, a.Learn(steps-a.Steps()))
		assert.Positive(t, a.Updates())
		assert.Equal(t, policyBytes(t, whole), policyBytes(t, a))
		assert.Equal(t, whole.Report(), a.Report())
	})
}

func TestASecondThreadChangesNothing(t *testing.T) {
	defer parallel.SetThreads(parallel.Threads())
	eachAgent(t, func(t *testing.T, create func(Environment) (*Agent, error)) {
		var policies [2][]byte
		for i := range policies {
			parallel.SetThreads(i + 1)
			a := must(create(must(NewPendulum(2))))
			require.NoError(t, a.Learn(300))
			policies[i] = policyBytes(t, a)
		}
		assert.Equal(t, policies[0], policies[1])
	})
}

// faulty is pendulums whose next step goes wrong.
type faulty struct {
	*Pendulum
	fault func(observations, rewards []float32) error
}

func (f *faulty) Step(actions, observations, rewards []float32, terminated, truncated []bool) error {
	err := f.Pendulum.Step(actions, observations, rewards, terminated, truncated)
	if fault := f.fault; fault != nil {
		f.fault = nil
		return fault(observations, rewards)
	}
	return err
}

func TestABadStepIsDropped(t *testing.T) {
	eachAgent(t, func(t *testing.T, create func(Environment) (*Agent, error)) {
		for message, fault := range map[string]func(observations, rewards []float32) error{
			"environment 1 gave an observation (element 2) of NaN at its step 31": func(o, _ []float32) error { o[5] = float32(math.NaN()); return nil },
			"environment 0 gave a reward of -1e+30 at its step 31":                func(_, r []float32) error { r[0] = -1e30; return nil },
			"the simulator failed": func(_, _ []float32) error { return errors.New("the simulator failed") },
			"a defect":             func(_, _ []float32) error { panic("a defect") },
		} {
			env := &faulty{Pendulum: must(NewPendulum(2))}
			a := must(create(env))
			require.NoError(t, a.Learn(60))
			before := policyBytes(t, a)
			env.fault = fault
			require.ErrorContains(t, a.Learn(60), message)
			assert.Equal(t, before, policyBytes(t, a))
			assert.Equal(t, Resetting, a.Phase())
			require.NoError(t, a.Learn(200))
			assert.Equal(t, 260, a.Steps())
			assert.False(t, must(must(a.Policy()).IsNaN(true)))
		}
	})
}

func TestRanksStayIdentical(t *testing.T) {
	var ranks [2]*Agent
	for rank := range ranks {
		o := DefaultPPOOptions()
		o.Rollout, o.BatchSize, o.LR, o.TargetKL, o.Rank, o.Ranks = 64, 16, 0.01, 0.01, rank, 2
		ranks[rank] = must(NewPPO(must(NewPendulum(1)), o))
	}
	a, b, first := ranks[0], ranks[1], policyBytes(t, ranks[0])
	for a.Steps() < 300 {
		require.Equal(t, a.Phase(), b.Phase())
		for i := range a.Shared() {
			a.Shared()[i] += b.Shared()[i]
		}
		copy(b.Shared(), a.Shared())
		require.NoError(t, errors.Join(a.Step(), b.Step()))
	}
	assert.Equal(t, policyBytes(t, a), policyBytes(t, b))
	assert.NotEqual(t, first, policyBytes(t, a))
	assert.NotEqual(t, a.observations, b.observations)
	assert.Less(t, a.Updates(), 4*10*4, "target_kl ends some iterations early")
	assert.ErrorIs(t, a.Learn(100), rltools.ErrCallOrder)
}

func TestDamagedFilesAreRefused(t *testing.T) {
	a, path := must(makers["sac"](must(NewPendulum(1)))), filepath.Join(t.TempDir(), "agent.zip")
	require.NoError(t, errors.Join(a.Learn(50), a.Save(path, nil)))
	_, err := Load(path, must(NewPendulum(2)))
	assert.ErrorContains(t, err, "that had 1 as its number of copies, and this has 2")
	whole, random, refused := must(os.ReadFile(path)), rand.New(rand.NewPCG(3, 4)), 0
	require.NoError(t, a.Learn(30))
	for range 200 {
		damaged := slices.Clone(whole)
		damaged[random.IntN(len(damaged))] ^= 1 << random.IntN(8)
		require.NoError(t, os.WriteFile(path, damaged, 0o600))
		loaded, err := Load(path, must(NewPendulum(1)))
		if err != nil {
			refused++
			require.ErrorIs(t, err, rltools.ErrFile)
			continue
		}
		require.NoError(t, loaded.Learn(30))
		require.Equal(t, policyBytes(t, a), policyBytes(t, loaded))
	}
	assert.Greater(t, refused, 100)
}

func TestRefusesWhatItCannotTrain(t *testing.T) {
	for message, change := range map[string]func(*SACOptions){
		"lower buffer_size":         func(o *SACOptions) { o.BufferSize = 1 << 35 },
		"gamma: expected 0 to 1":    func(o *SACOptions) { o.Gamma = math.NaN() },
		"cannot train recurrent":    func(o *SACOptions) { o.Actor.Layer = layers.GRU{Units: 4} },
		"actor, with inputs [[3]]":  func(o *SACOptions) { o.Actor.Layer = layers.AvgPool2d{} },
		"is one array, and has no":  func(o *SACOptions) { o.ActorKeys = []string{"position"} },
		"tau: expected 1e-09 to 1,": func(o *SACOptions) { *o = SACOptions{} },
	} {
		o := DefaultSACOptions()
		change(&o)
		_, err := NewSAC(must(NewPendulum(1)), o)
		assert.ErrorContains(t, err, message)
	}
}

func TestAStepAllocatesNothing(t *testing.T) {
	for _, name := range []string{"ppo", "sac", "td3"} {
		a := must(makers[name](must(NewPendulum(2))))
		require.NoError(t, a.Learn(500))
		assert.Zero(t, testing.AllocsPerRun(200, func() { _ = a.Step() }), name)
	}
}

func TestMomentsMatchGonum(t *testing.T) {
	m, random := newMoments(2), rand.New(rand.NewPCG(5, 6))
	var all []float64
	for range 20 {
		for range random.IntN(30) {
			x := float32(1000 + random.NormFloat64())
			m.add([]float32{x, 7})
			all = append(all, float64(x))
		}
		m.merge()
	}
	mean, deviation := stat.PopMeanStdDev(all, nil)
	assert.InEpsilonSlice(t, []float32{float32(mean), 7, float32(1 / deviation), 1}, slices.Concat(m.mean, m.precision), 1e-6)
}

func TestChoicesFollowTheirProbabilities(t *testing.T) {
	const rows = 30_000
	probabilities := []float64{0.2, 0.7, 0, 0.1}
	var logits []float32
	for _, p := range probabilities {
		logits = append(logits, float32(50+math.Log(p+1e-30)))
	}
	actions, logProbs, shares := make([]float32, rows), make([]float32, rows), make([]float64, 4)
	sampleChoices(rand.New(rand.NewPCG(7, 8)), slices.Repeat(logits, rows), actions, logProbs)
	for i, action := range actions {
		shares[int(action)] += 1.0 / rows
		require.InDelta(t, math.Log(probabilities[int(action)]), logProbs[i], 1e-5)
	}
	assert.InDeltaSlice(t, probabilities, shares, 0.01)
}
