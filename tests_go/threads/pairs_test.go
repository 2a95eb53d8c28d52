package threads

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint"
	"hyperdrone/rltools/cpu"
	"hyperdrone/rltools/esp32"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
	"hyperdrone/rltools/optim"
)

// together runs each function on a goroutine of its own, and turns a deadlock into a failure.
func together(t *testing.T, what string, functions ...func()) {
	var group sync.WaitGroup
	for _, f := range functions {
		group.Go(f)
	}
	done := make(chan struct{})
	go func() { group.Wait(); close(done) }()
	select {
	case <-done:
	case <-time.After(2 * time.Minute):
		stacks := make([]byte, 1<<20)
		t.Fatalf("%s hang:\n%s", what, stacks[:runtime.Stack(stacks, true)])
	}
}

// calls returns every public call on m, its optimizers and a state, and a call that makes them all valid.
func calls(t *testing.T) (named map[string]func() error, prepare func() error) {
	const steps, batch = 2, 3
	m, other := build(t, policy(4), model.Config{}, features), build(t, policy(4), model.Config{Seed: 1, DType: rltools.Float64}, features)
	adam, sgd := must(optim.NewAdam(m, optim.AdamOptions{LR: 1e-3})), must(optim.NewSGD(m, optim.SGDOptions{LR: 1e-3}))
	state, parameters := must(m.InitialState(batch)), must(m.StateDict())
	var moments bytes.Buffer
	require.NoError(t, checkpoint.WriteOptimizer(&moments, adam))
	x, step, dy := gaussian(steps, batch, features), gaussian(batch, features), gaussian(steps, batch, actions)
	y, dx := func() rltools.Tensor { return zeros(steps, batch, actions) }, func() rltools.Tensor { return zeros(steps, batch, features) }
	folders := make(chan string, 2)
	folders <- t.TempDir()
	folders <- t.TempDir()
	named = map[string]func() error{
		"evaluate":          func() error { return m.Evaluate(y(), nil, x) },
		"sample with state": func() error { return m.Evaluate(y(), &model.PassOptions{Mode: rltools.ModeRollout, State: state}, x) },
		"step shared state": func() error { return m.EvaluateStep(zeros(batch, actions), state, nil, step) },
		"step own state":    func() error { return m.EvaluateStep(zeros(batch, actions), must(m.InitialState(batch)), nil, step) },
		"reset state":       func() error { return state.Reset([]bool{true, false, true}) },
		"clone state":       func() error { return errorOf(state.Clone()) },
		"forward":           func() error { return m.Forward(y(), &model.PassOptions{State: state}, x) },
		"output":            func() error { return errors.Join(m.Output(y()), m.LogProb(zeros(steps, batch))) },
		"backward":          func() error { return m.Backward(dy, nil) },
		"backward input":    func() error { return m.BackwardInput(dy, nil, dx()) },
		"backward full":     func() error { return m.BackwardFull(dy, nil, dx()) },
		"forget forward":    m.ResetForwardState,
		"zero gradient":     m.ZeroGradient,
		"gradient norm":     func() error { return errors.Join(errorOf(m.GradientNorm()), errorOf(m.ClipGradientNorm(1))) },
		"take gradient":     func() error { return errors.Join(m.AddGradient(other), m.CopyGradient(other)) },
		"give gradient":     func() error { return errors.Join(other.AddGradient(m), other.CopyGradient(m)) },
		"copy from":         func() error { return m.CopyFrom(other) },
		"copy to":           func() error { return other.CopyFrom(m) },
		"polyak from":       func() error { return m.PolyakUpdate(other, 0.5) },
		"polyak to":         func() error { return other.PolyakUpdate(m, 0.5) },
		"compare": func() error {
			return errors.Join(errorOf(m.AbsDiff(other)), errorOf(other.AbsDiff(m)), errorOf(m.IsNaN(false)))
		},
		"statistics": func() error { return m.UpdateStatistics(&model.StatisticsOptions{PriorRows: new(int64(9))}, x) },
		"read":       func() error { return errors.Join(errorOf(m.StateDict()), errorOf(m.GradientDict())) },
		"load":       func() error { return m.LoadStateDict(parameters) },
		"init":       func() error { return m.InitWeights(3) },
		"convert":    func() error { return errorOf(m.To(model.Config{Capability: rltools.CapabilityForward})) },
		"set metadata": func() error {
			return m.SetMetadata(rltools.Metadata{Outputs: []rltools.Signal{{Name: "thrust", Size: actions}}})
		},
		"describe":       func() error { _, _, _, _ = m.Metadata(), m.MemoryBytes(), m.Summary(), m.Parameters(); return nil },
		"adam":           adam.Step,
		"sgd":            sgd.Step,
		"tune":           func() error { return errors.Join(adam.SetLR(adam.LR()), adam.SetUpdate(nil), adam.Reset()) },
		"new optimizer":  func() error { return errorOf(optim.NewAdam(m, optim.AdamOptions{LR: 1})) },
		"save optimizer": func() error { return checkpoint.WriteOptimizer(io.Discard, adam) },
		"load optimizer": func() error {
			return checkpoint.ReadOptimizer(bytes.NewReader(moments.Bytes()), int64(moments.Len()), adam)
		},
		"save":        func() error { return checkpoint.Write(io.Discard, m) },
		"set threads": func() error { return cpu.SetThreads(cpu.Threads()%3 + 1) },
		"export": func() error {
			folder := <-folders
			defer func() { folders <- folder }()
			return errorOf(esp32.Export(folder, m, esp32.Options{SourcesOnly: true}))
		},
	}
	return named, named["forward"]
}

func TestAnyTwoCallsAreSerialisedOrRefused(t *testing.T) {
	useThreads(t, 2)
	named, prepare := calls(t)
	names := slices.Sorted(maps.Keys(named))
	for i, first := range names {
		require.NoError(t, prepare())
		require.NoError(t, named[first](), first)
		for _, second := range names[i:] {
			require.NoError(t, prepare())
			repeat := func(name string) func() {
				return func() {
					for again := 0; again == 0 || again < 4 && name != "export"; again++ {
						// A step or a load makes the other's tape stale.
						if err := named[name](); !errors.Is(err, rltools.ErrCallOrder) {
							assert.NoError(t, err, "%s, in %s with %s", name, first, second)
						}
					}
				}
			}
			together(t, first+" and "+second, repeat(first), repeat(second))
		}
	}
}

func TestModelsCopyFromEachOtherInACircle(t *testing.T) {
	var models [3]*model.Model
	var seeded []map[string][]float32
	for i := range models {
		models[i] = build(t, policy(4), model.Config{Seed: uint64(i)}, features)
		seeded = append(seeded, values(models[i].StateDict()))
	}
	var copiers []func()
	for i, m := range models {
		for _, source := range []*model.Model{models[(i+1)%3], models[(i+2)%3]} {
			copiers = append(copiers, func() {
				for range 300 {
					assert.NoError(t, m.CopyFrom(source))
				}
			})
		}
	}
	together(t, "copies", copiers...)
	for _, m := range models {
		assert.Contains(t, seeded, values(m.StateDict()))
	}
}

func TestStepsOfASharedStateAreAllTaken(t *testing.T) {
	// One row takes the path for single vectors, and the general one whenever that is in use.
	for _, batch := range []int{1, 3} {
		m, x := build(t, layers.LSTM{Units: 2}, model.Config{}, 1), zeros(batch, 1)
		// With open gates the cell counts the steps.
		parameters := must(m.StateDict())
		for _, p := range parameters {
			clear(p.Float32())
		}
		copy(parameters["biases_input"].Float32(), []float32{30, 30, 30, 30, 1e-3, 2e-3, 30, 30})
		require.NoError(t, m.LoadStateDict(parameters))
		take := func(state *model.State, steps int) []float32 {
			y := zeros(batch, 2)
			for range steps {
				assert.NoError(t, m.EvaluateStep(y, state, nil, x))
			}
			return y.Float32()
		}
		shared, alone := must(m.InitialState(batch)), must(m.InitialState(batch))
		together(t, "steps", slices.Repeat([]func(){func() { take(shared, 200) }}, 4)...)
		require.NotEqual(t, take(alone, 799), take(alone, 1))
		require.Equal(t, take(alone, 1), take(shared, 1))
	}
}

func TestLargeEvaluationsShareTheWorkersAndPackedWeights(t *testing.T) {
	useThreads(t, 3)
	layer := layers.Sequential{
		layers.Conv2d{Channels: 16, Kernel: layers.Pair{Height: 3, Width: 3}, Normalization: layers.NormalizationBatch},
		layers.Flatten{}, layers.Dense{Units: 8},
	}
	x, sources := gaussian(8, 10, 10, 8), [2]*model.Model{}
	evaluate := func(m *model.Model) []float32 {
		y := zeros(8, 8)
		assert.NoError(t, m.Evaluate(y, nil, x))
		return y.Float32()
	}
	var wanted [][]float32
	for i := range sources {
		sources[i] = build(t, layer, model.Config{Seed: uint64(i), Capability: rltools.CapabilityForward}, 10, 10, 8)
		wanted = append(wanted, evaluate(sources[i]))
	}
	m := build(t, layer, model.Config{Capability: rltools.CapabilityForward}, 10, 10, 8)
	together(t, "evaluations", slices.Repeat([]func(){func() {
		for i := range 6 {
			assert.Contains(t, wanted, evaluate(m))
			assert.NoError(t, m.CopyFrom(sources[i%2]))
		}
	}}, 4)...)
}

func TestConcurrentBackwardPassesAllCount(t *testing.T) {
	useThreads(t, 2)
	x, dy := gaussian(8, 24, features), gaussian(8, 24, actions)
	train := func(goroutines, passes int) map[string][]float32 {
		m := build(t, policy(16), model.Config{}, features)
		require.NoError(t, m.Forward(zeros(8, 24, actions), nil, x))
		together(t, "backward passes", slices.Repeat([]func(){func() {
			for range passes {
				assert.NoError(t, m.Backward(dy, nil))
			}
		}}, goroutines)...)
		return values(m.GradientDict())
	}
	require.Equal(t, train(1, 8), train(4, 2))
}
