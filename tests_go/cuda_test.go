package tests

import (
	"bytes"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint"
	"hyperdrone/rltools/cuda"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/loss"
	"hyperdrone/rltools/model"
	"hyperdrone/rltools/optim"
	"hyperdrone/rltools/selector"
)

var onGPU = model.Config{Device: cuda.New(0)}

func gpuRequired() bool { return os.Getenv("HYPERDRONE_TEST_CUDA") != "" }

func needGPU(t *testing.T) {
	if _, err := cuda.Devices(); gpuRequired() {
		require.NoError(t, err)
	} else if err != nil {
		t.Skipf("no GPU: %v", err)
	}
}

// resident copies a tensor to the GPU, for the rest of the test.
func resident(t *testing.T, host rltools.Tensor) rltools.Tensor {
	if host.IsZero() {
		return host
	}
	array := must(cuda.NewArray(0, host.Shape()...))
	t.Cleanup(func() { array.Free() })
	require.NoError(t, cuda.Copy(array.Tensor(), host))
	return array.Tensor()
}

func fetched(t *testing.T, tensors ...rltools.Tensor) (values []float64) {
	for _, tensor := range slices.DeleteFunc(slices.Clone(tensors), rltools.Tensor.IsZero) {
		host := poisoned(rltools.Float32, tensor.Shape()...)
		require.NoError(t, cuda.Copy(host, tensor))
		values = append(values, valuesOf(host)...)
	}
	return values
}

// Each tensor has an allocation of its own here, so that the sanitizers see a pass overrun one.
func TestCUDAPassesOnResidentTensors(t *testing.T) {
	needGPU(t)
	for _, r := range smallTable() {
		t.Run(r.name, func(t *testing.T) {
			p := newProblem(t, r, 3, 2, 20)
			want, s := p.solve(t), p.open(t, onGPU)
			for _, tensor := range []*rltools.Tensor{&s.y, &s.dy, &s.logProb, &s.options.Noise, &s.back.DLogProb} {
				*tensor = resident(t, *tensor)
			}
			for i := range s.x {
				s.x[i], s.dx[i] = resident(t, s.x[i]), resident(t, s.dx[i])
			}
			// The later rounds replay graphs.
			for range 4 {
				setParameters(t, s.Model, p.parameters)
				require.NoError(t, s.Evaluate(s.y, &s.options, s.x...))
				requireClose(t, want.evaluated, fetched(t, s.y), 1e-5, "evaluate")
				s.forward(t)
				requireClose(t, want.forward, fetched(t, s.y, s.logProb), 1e-5, "forward")
				require.NoError(t, s.ZeroGradient())
				require.NoError(t, s.BackwardFull(s.dy, &s.back, s.dx...))
				requireClose(t, want.dx, fetched(t, s.dx...), 1e-5, "input gradients")
				requireClose(t, want.gradients, inOrder(t, s.Model, s.GradientDict), 1e-5, "parameter gradients")
			}
		})
	}
}

func TestCUDAOperationsMatchTheCPU(t *testing.T) {
	needGPU(t)
	r := table()[slices.IndexFunc(table(), func(r row) bool { return r.name == "policy" })]
	run := func(config, otherConfig model.Config) (values []float64) {
		p := newProblem(t, r, 3, 2, 21)
		s, other := p.open(t, config), p.open(t, otherConfig)
		require.NoError(t, other.InitWeights(5))
		require.NoError(t, other.UpdateStatistics(nil, other.x...))
		s.forward(t)
		require.NoError(t, s.Backward(s.dy, &s.back))
		require.NoError(t, other.CopyGradient(s.Model))
		require.NoError(t, s.AddGradient(other.Model))
		values = append(values, must(s.AbsDiff(other.Model)), must(other.AbsDiff(s.Model)), must(s.ClipGradientNorm(0.5)), must(s.GradientNorm()))
		require.NoError(t, other.PolyakUpdate(s.Model, 0.7))
		require.NoError(t, s.CopyFrom(other.Model))
		require.False(t, must(s.IsNaN(false)))

		// Drawn noise follows the same stream.
		s.options.Noise = rltools.Tensor{}
		values = slices.Concat(values, s.forward(t), inOrder(t, s.Model, s.StateDict), inOrder(t, s.Model, s.GradientDict))
		s.x[0].Float32()[0] = float32(math.NaN())
		s.forward(t)
		require.True(t, must(s.IsNaN(false)))
		require.False(t, must(s.IsNaN(true)))
		require.NoError(t, s.ResetForwardState())
		return values
	}
	want := run(model.Config{}, model.Config{})
	for _, configs := range [][2]model.Config{{onGPU, onGPU}, {onGPU, {}}, {{}, onGPU}} {
		got := run(configs[0], configs[1])
		require.InEpsilonSlice(t, want[:4], got[:4], 1e-5)
		requireClose(t, want[4:], got[4:], 1e-5, "outputs, parameters and gradients")
	}
}

func TestCUDALossesMatchTheCPU(t *testing.T) {
	needGPU(t)
	random := rand.New(rand.NewPCG(1, 2))
	y, target := tensorOf(rltools.Float32, gaussian(random, 15), 5, 3), tensorOf(rltools.Float32, gaussian(random, 15), 5, 3)
	labels := rltools.NewTensor([]float32{2, 0, 1, 1, 0}, 5)
	type function func(gradient, y, target rltools.Tensor, options *loss.Options) (float64, error)
	huber := func(g, y, target rltools.Tensor, o *loss.Options) (float64, error) {
		return loss.Huber(g, y, target, 0.7, o)
	}
	stay := func(_ *testing.T, host rltools.Tensor) rltools.Tensor { return host }
	for i, compute := range []function{loss.MSE, huber, loss.CrossEntropy} {
		target := []rltools.Tensor{target, target, labels}[i]
		for _, weights := range []rltools.Tensor{{}, rltools.NewTensor([]float32{1, 0, 2, 0.5, 1}, 5)} {
			gradient := poisoned(rltools.Float32, 5, 3)
			want := must(compute(gradient, y, target, &loss.Options{Weights: weights}))
			for _, move := range [][2]func(*testing.T, rltools.Tensor) rltools.Tensor{{resident, resident}, {stay, resident}, {resident, stay}, {stay, stay}} {
				got := resident(t, poisoned(rltools.Float32, 5, 3))
				require.InEpsilon(t, want, must(compute(got, resident(t, y), move[0](t, target), &loss.Options{Weights: move[1](t, weights)})), 1e-6)
				requireClose(t, valuesOf(gradient), fetched(t, got), 1e-6, "gradient")
			}
		}
	}
	_, err := loss.CrossEntropy(resident(t, y), resident(t, y), resident(t, rltools.NewTensor([]float32{2, 0, 3, 1, 0}, 5)), nil)
	require.ErrorContains(t, err, "got 3 in row 2")
}

func TestCUDATrainingMatchesTheCPU(t *testing.T) {
	needGPU(t)
	r := row{inputs: [][]int{{4, 3, 2}}, layer: layers.Sequential{
		layers.Conv2d{Channels: 3, Kernel: pair(2, 2), Activation: rltools.Tanh}, layers.Flatten{}, layers.GRU{Units: 6}, layers.Dense{Units: 2},
	}}
	weights := selector.Category(rltools.CategoryWeights)
	for name, open := range map[string]func(*model.Model) (*optim.Optimizer, error){
		"adam": func(m *model.Model) (*optim.Optimizer, error) {
			return optim.NewAdam(m, optim.AdamOptions{LR: 0.02, WeightDecay: 0.01, ClipNorm: 0.3, Decay: weights})
		},
		"sgd": func(m *model.Model) (*optim.Optimizer, error) {
			return optim.NewSGD(m, optim.SGDOptions{LR: 0.02, WeightDecay: 0.01, ClipNorm: 0.3, Decay: weights, Momentum: 0.9, Nesterov: true})
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProblem(t, r, 3, 4, 22)
			// The run moves to the next device, through files, after every ten steps.
			train := func(devices ...rltools.Device) (losses, parameters []float64) {
				s := p.open(t, model.Config{})
				o := must(open(s.Model))
				for _, device := range devices {
					var moments bytes.Buffer
					require.NoError(t, checkpoint.WriteOptimizer(&moments, o))
					s = p.attach(must(ckptRead(ckptBytes(t, s.Model), checkpoint.LoadOptions{Device: device})).Model)
					o = must(open(s.Model))
					require.NoError(t, checkpoint.ReadOptimizer(bytes.NewReader(moments.Bytes()), int64(moments.Len()), o))
					gradient := poisoned(rltools.Float32, s.y.Shape()...)
					for range 10 {
						s.forward(t)
						losses = append(losses, must(loss.MSE(gradient, s.y, s.dy, nil)))
						require.NoError(t, s.ZeroGradient())
						require.NoError(t, s.Backward(gradient, nil))
						require.NoError(t, o.Step())
					}
				}
				parameters = inOrder(t, s.Model, s.StateDict)
				require.NoError(t, s.ZeroGradient())
				s.forward(t)
				require.NoError(t, s.Backward(poisoned(rltools.Float32, s.y.Shape()...), nil))
				require.ErrorIs(t, o.Step(), rltools.ErrNotFinite)
				require.Equal(t, parameters, inOrder(t, s.Model, s.StateDict), "a refused step changed the parameters")
				return losses, parameters
			}
			wantLosses, wantParameters := train(nil, nil, nil, nil)
			losses, parameters := train(onGPU.Device, onGPU.Device, nil, onGPU.Device)
			require.Less(t, losses[len(losses)-1], 0.8*losses[0])
			requireClose(t, wantLosses, losses, 1e-5, "losses")
			requireClose(t, wantParameters, parameters, 1e-4, "parameters")
		})
	}
}

func TestCUDATensorsAreRefusedWhereTheyCannotBeRead(t *testing.T) {
	needGPU(t)
	m := build(t, layers.Dense{Units: 2}, model.Config{}, []int{2})
	host := tensorOf(rltools.Float32, []float64{1, 2}, 2)
	there := resident(t, host)
	require.Nil(t, there.Float32())
	require.ErrorContains(t, m.Evaluate(poisoned(rltools.Float32, 2), nil, there), "it is on cuda:0, but the model is on cpu")
	require.ErrorContains(t, m.Evaluate(there, nil, host), "it is on cuda:0, but the model is on cpu")
	parameters := must(m.StateDict())
	parameters["biases"] = there
	require.ErrorContains(t, m.LoadStateDict(parameters), "expected host memory")
	_, err := loss.MSE(poisoned(rltools.Float32, 2), there, host, nil)
	require.ErrorContains(t, err, "gradient: it is on cpu, but the prediction is on cuda:0")
	_, err = loss.MSE(poisoned(rltools.Float32, 2), host, there, nil)
	require.ErrorContains(t, err, "target: it is on cuda:0, but the prediction is on cpu")
}
