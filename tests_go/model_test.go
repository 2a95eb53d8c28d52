package tests

import (
	"math"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
	"hyperdrone/rltools/optim"
)

var policy = row{inputs: [][]int{{6}}, layer: layers.Sequential{
	layers.Dense{Units: 8, Activation: rltools.ReLU}, layers.GRU{Units: 5}, layers.Dense{Units: 2},
}}

type foreignLayer struct{}

func (foreignLayer) Kind() string { return "dense" }

func TestBadDescriptionsAreRefusedByName(t *testing.T) {
	cycle := layers.Sequential{nil}
	cycle[0] = cycle
	dense := layers.Dense{Units: 3}
	for _, c := range []struct {
		layer   rltools.Layer
		inputs  [][]int
		kind    error
		message string
	}{
		{nil, [][]int{{3}}, rltools.ErrArgument, "got <nil>"},
		{foreignLayer{}, [][]int{{3}}, rltools.ErrArgument, "tests.foreignLayer"},
		{cycle, [][]int{{3}}, rltools.ErrArgument, "nested 64 deep"},
		{layers.Sequential{}, [][]int{{3}}, rltools.ErrArgument, "at least one layer"},
		{layers.Sequential{dense, layers.Dense{}}, [][]int{{3}}, rltools.ErrArgument, "layer 1 (dense): units"},
		{layers.Dense{Units: 1, Activation: 99}, [][]int{{3}}, rltools.ErrArgument, "unknown activation 99"},
		{layers.Dense{Units: 1, Init: "xavier"}, [][]int{{3}}, rltools.ErrArgument, `unknown init "xavier"`},
		{layers.Dense{Units: 1, Gain: math.NaN()}, [][]int{{3}}, rltools.ErrArgument, "gain"},
		{layers.Dense{Units: 1 << 27}, [][]int{{1 << 27}}, rltools.ErrShape, "weights would be"},
		{layers.Sequential{dense, layers.SampleAndSquash{}}, [][]int{{3}}, rltools.ErrShape, "layer 1 (sample_and_squash)"},
		{layers.GRU{Units: 2}, [][]int{{3, 3}}, rltools.ErrShape, "got [3, 3]"},
		{layers.ResNet18{Classes: 2}, [][]int{{8, 8}}, rltools.ErrShape, "layer resnet18, in its stem: expected images"},
		{layers.Sequential{layers.MaxPool2d{Kernel: pair(2, 2)}, layers.Conv2d{Channels: 1, Kernel: pair(3, 3)}}, [][]int{{4, 8, 1}},
			rltools.ErrShape, "layer 1 (conv2d): kernel [3, 3] does not fit an image of [2, 4]"},
		{layers.AvgPool2d{Kernel: pair(2, 2), Padding: pair(2, 0)}, [][]int{{4, 4, 1}}, rltools.ErrShape, "exceeds half"},
		{layers.DynamicConv2d{Kernel: pair(3, 3)}, [][]int{{4, 4, 2}, {3, 3, 2}}, rltools.ErrShape, "expected kernels [2, 3, 3] or [out, 2, 3, 3]"},
		{layers.Residual{Layer: dense}, [][]int{{4}}, rltools.ErrShape, "must keep the shape [4]"},
		{layers.Residual{}, [][]int{{4}}, rltools.ErrArgument, "expected a layer inside"},
		{layers.Sequential{dense, layers.Embedding{Classes: 2, Units: 2}}, [][]int{{4}}, rltools.ErrArgument, "not through layer 0 (dense)"},
		{layers.Parallel{Branches: []rltools.Layer{dense}, Inputs: [][]int{{0}}}, [][]int{{4}, {4}}, rltools.ErrArgument, "no branch gets input 1"},
		{dense, [][]int{{3}, {3}}, rltools.ErrShape, "expected 1 input, got 2"},
		{dense, [][]int{{0}}, rltools.ErrShape, "input shape [0]"},
		{dense, nil, rltools.ErrShape, "got 0"},
	} {
		_, err := model.New(c.layer, c.inputs, model.Config{})
		assert.ErrorIs(t, err, c.kind, c.message)
		assert.ErrorContains(t, err, c.message)
	}
}

func TestUnknownSettingsAreRefused(t *testing.T) {
	_, err := layers.Unmarshal([]byte(`{"type": "sequential", "layers": [{"type": "dense", "units": 2, "dropout": 0.5}]}`))
	require.ErrorContains(t, err, `layer 0 (dense): unknown setting "dropout"`)
}

func TestRefusedCallsLeaveTheModelAsItWas(t *testing.T) {
	p := newProblem(t, policy, 4, 3, 5)
	want, s, other := p.solve(t), p.open(t, model.Config{DType: rltools.Float64}), p.open(t, model.Config{})
	state, err := s.InitialState(2)
	require.NoError(t, err)
	foreign, err := other.InitialState(3)
	require.NoError(t, err)
	s.forward(t)
	zeros := rltools.Zeros[float64]
	overlapping := rltools.NewTensor(s.x[0].Float64()[:s.y.Len()], s.y.Shape()...)
	parameters, err := s.StateDict()
	require.NoError(t, err)
	parameters["0.biases"], parameters["2.weights"] = zeros(8), zeros(5, 2)

	for message, err := range map[string]error{
		"layer 0 (dense): expected shape [time, batch, 6], got [4, 3, 7]": s.Forward(s.y, nil, zeros(4, 3, 7)),
		"for single steps use evaluate_step":                              s.Forward(zeros(3, 2), nil, zeros(3, 6)),
		"expected float64, got float32":                                   s.Forward(s.y, nil, other.x...),
		"does not match the 5 elements":                                   s.Forward(s.y, nil, rltools.NewTensor(make([]float64, 5), 4, 3, 6)),
		"expected 1 input(s), got 0":                                      s.Forward(s.y, nil),
		"output: expected shape [4, 3, 2]":                                s.Forward(zeros(4, 3), nil, s.x...),
		"shares memory with an input":                                     s.Forward(overlapping, nil, s.x...),
		"reset: expected a mask of shape [4, 3]":                          s.Forward(s.y, &model.PassOptions{Reset: []bool{true}}, s.x...),
		"it holds a batch of 2":                                           s.Forward(s.y, &model.PassOptions{State: state}, s.x...),
		"belongs to another model":                                        s.Forward(s.y, &model.PassOptions{State: foreign}, s.x...),
		"one sampling layer":                                              s.Forward(s.y, &model.PassOptions{Noise: s.dy}, s.x...),
		"state: expected one made by":                                     s.EvaluateStep(s.y, nil, nil, s.x...),
		"expected shape [4, 3, 2], got [12, 2]":                           s.Backward(zeros(12, 2), nil),
		"shares memory with dy":                                           s.BackwardFull(overlapping, nil, s.x...),
		`"2.weights": expected shape [2, 5], got [5, 2]`:                  s.LoadStateDict(parameters),
		"rho must be between 0 and 1":                                     s.PolyakUpdate(other.Model, 1.5),
		`"0.weights" [8, 6] where the other has "weights"`:                s.CopyFrom(build(t, layers.Dense{Units: 1}, model.Config{}, []int{6})),
		"expected a model made by model.New":                              s.CopyFrom(nil),
		"update_statistics: the model has no Standardize":                 s.UpdateStatistics(nil, s.x...),
	} {
		assert.ErrorContains(t, err, message)
	}

	require.NoError(t, s.BackwardFull(s.dy, nil, s.dx...))
	require.Equal(t, want.dx, valuesOf(s.dx...))
	require.Equal(t, want.gradients, inOrder(t, s.Model, s.GradientDict))
	require.Equal(t, p.parameters, inOrder(t, s.Model, s.StateDict))
}

func TestBackwardRefusesAStaleForward(t *testing.T) {
	s := newProblem(t, policy, 2, 2, 6).open(t, model.Config{})
	adam, err := optim.NewAdam(s.Model, optim.AdamOptions{})
	require.NoError(t, err)
	s.forward(t)
	require.NoError(t, adam.Step())
	require.ErrorIs(t, s.Backward(s.dy, nil), rltools.ErrCallOrder)
}

func TestLongEvaluationsMatchForward(t *testing.T) {
	// Wide enough that evaluation is cut into several chunks, which forward never is.
	wide := row{inputs: [][]int{{2}}, layer: layers.Sequential{
		layers.Dense{Units: 4096}, layers.GRU{Units: 2, AutoResetAfter: 7}, layers.Dense{Units: 1},
	}}
	s := newProblem(t, wide, 400, 3, 7).open(t, model.Config{DType: rltools.Float64})
	requireClose(t, s.forward(t), s.evaluate(t), 1e-12, "chunked evaluation")
}

func TestGoroutinesShareAModel(t *testing.T) {
	p := newProblem(t, policy, 6, 4, 8)
	m := p.open(t, model.Config{}).Model
	want := p.attach(m).evaluate(t)
	var group sync.WaitGroup
	for range 8 {
		s := p.attach(m)
		group.Go(func() {
			for range 50 {
				assert.NoError(t, s.Evaluate(s.y, &s.options, s.x...))
				assert.Equal(t, want, valuesOf(s.y))
				assert.NoError(t, s.Forward(s.y, &s.options, s.x...))
				assert.NoError(t, s.Backward(s.dy, nil))
			}
		})
	}
	group.Wait()
}

func TestSeedDecidesParametersInEveryDType(t *testing.T) {
	parameters := func(config model.Config) []float64 {
		m := build(t, policy.layer, config, policy.inputs...)
		return inOrder(t, m, m.StateDict)
	}
	first := parameters(model.Config{Seed: 1})
	require.Equal(t, first, valuesOf(tensorOf(rltools.Float32, parameters(model.Config{Seed: 1, DType: rltools.Float64}))))
	require.NotEqual(t, first, parameters(model.Config{Seed: 2}))
}

func TestAdamFollowsItsEquations(t *testing.T) {
	options := optim.AdamOptions{
		LR: 0.01, WeightDecay: 0.1, ClipValue: 1, Beta1: new(0.8), Beta2: new(0.9), Epsilon: new(1e-3), EpsilonSqrt: 0.05,
	}
	for _, place := range placements() {
		m := build(t, layers.Dense{Units: 37}, place.config, []int{1})
		adam, err := optim.NewAdam(m, options)
		require.NoError(t, err)
		random, want := rand.New(rand.NewPCG(9, 9)), inOrder(t, m, m.StateDict)
		first, second := make([]float64, len(want)), make([]float64, len(want))
		for step := 1.0; step <= 10; step++ {
			dtype := place.config.DType
			require.NoError(t, m.ZeroGradient())
			require.NoError(t, m.Forward(poisoned(dtype, 37), nil, tensorOf(dtype, []float64{0.5}, 1)))
			require.NoError(t, m.Backward(tensorOf(dtype, gaussian(random, 37), 37), nil))
			for i, g := range inOrder(t, m, m.GradientDict) {
				g = max(-1, min(1, g))
				first[i], second[i] = 0.8*first[i]+0.2*g, 0.9*second[i]+0.1*g*g
				root := math.Sqrt(max(second[i]/(1-math.Pow(0.9, step)), 0.05))
				want[i] = 0.999*want[i] - 0.01*first[i]/(1-math.Pow(0.8, step))/(root+1e-3)
			}
			require.NoError(t, adam.Step())
		}
		requireClose(t, want, inOrder(t, m, m.StateDict), place.tolerance, place.name)
	}
}
