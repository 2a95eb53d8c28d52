package tests

import (
	"math"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"

	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/loss"
	"hyperdrone/rltools/model"
	"hyperdrone/rltools/optim"
	"hyperdrone/rltools/selector"
)

func TestOperationsOnEveryLayer(t *testing.T) {
	for _, r := range smallTable() {
		t.Run(r.name, func(t *testing.T) {
			p := newProblem(t, r, 3, 2, 10)
			s, other := p.open(t, model.Config{DType: rltools.Float64}), build(t, r.layer, model.Config{Seed: 77}, r.inputs...)
			fresh := inOrder(t, other, other.StateDict)
			requireClose(t, []float64{floats.Distance(p.parameters, fresh, 1)}, []float64{must(other.AbsDiff(s.Model))}, 1e-12, "abs_diff")
			require.NoError(t, other.CopyFrom(s.Model))
			require.Equal(t, p.parameters, inOrder(t, other, other.StateDict))
			require.NoError(t, other.InitWeights(77))
			require.Equal(t, fresh, inOrder(t, other, other.StateDict))

			s.forward(t)
			require.NoError(t, s.Backward(s.dy, &s.back))
			gradients := inOrder(t, s.Model, s.GradientDict)
			require.NoError(t, other.CopyGradient(s.Model))
			require.NoError(t, other.AddGradient(s.Model))
			norm := floats.Norm(gradients, 2)
			requireClose(t, []float64{2 * norm}, []float64{must(other.ClipGradientNorm(norm + 1e-30))}, 1e-6, "norm before clipping")
			requireClose(t, gradients, inOrder(t, other, other.GradientDict), 1e-6, "clipped gradients")
			requireClose(t, []float64{norm}, []float64{must(s.GradientNorm())}, 1e-12, "gradient_norm")

			require.False(t, must(s.IsNaN(false)))
			require.NoError(t, s.ResetForwardState())
			require.ErrorIs(t, s.Backward(s.dy, &s.back), rltools.ErrCallOrder)
		})
	}
}

func TestIsNaNSeesTheForwardPass(t *testing.T) {
	s := newProblem(t, policy, 2, 2, 11).open(t, model.Config{})
	s.x[0].Float32()[0] = float32(math.NaN())
	s.forward(t)
	require.True(t, must(s.IsNaN(false)))
	require.False(t, must(s.IsNaN(true)))
}

func TestSelectors(t *testing.T) {
	m := build(t, layers.Sequential{
		layers.Tagged{Tags: []string{"body"}, Layer: layers.Sequential{
			layers.Standardize{}, layers.Tagged{Tags: []string{"inner"}, Layer: layers.Dense{Units: 2}},
		}},
		layers.MLP{Units: 1, Hidden: []int{2}, Linear: true},
	}, model.Config{}, []int{2})
	weights := selector.Category(rltools.CategoryWeights)
	for i, c := range []struct {
		selector rltools.Selector
		names    []string
	}{
		{selector.Not(selector.All()), nil},
		{selector.Only("body"), []string{"0.0.mean", "0.0.precision", "0.1.weights", "0.1.biases"}},
		{selector.Every(weights, selector.Only("inner", "default")), []string{"0.1.weights", "1.0.weights", "1.1.weights"}},
		{selector.Any(selector.ParameterGroup(rltools.GroupOutput), selector.Category(rltools.CategoryConstant)),
			[]string{"0.0.mean", "0.0.precision", "1.1.weights", "1.1.biases"}},
	} {
		var names []string
		for _, p := range m.Parameters() {
			if c.selector(p) {
				names = append(names, p.Name)
			}
		}
		assert.Equal(t, c.names, names, i)
	}
	_, err := optim.NewSGD(m, optim.SGDOptions{Update: selector.Only("bdoy")})
	require.ErrorContains(t, err, "chooses no trainable parameter")
}

func TestAResumedRunContinuesBitForBit(t *testing.T) {
	r := row{inputs: [][]int{{4, 4, 2}}, layer: layers.Sequential{
		layers.ResNetBlock{Channels: 3}, layers.Flatten{}, layers.LSTM{Units: 4}, layers.SampleAndSquash{},
	}}
	for name, open := range map[string]func(*model.Model) (*optim.Optimizer, error){
		"adam": func(m *model.Model) (*optim.Optimizer, error) { return optim.NewAdam(m, optim.RLtoolsAdam()) },
		"sgd": func(m *model.Model) (*optim.Optimizer, error) {
			return optim.NewSGD(m, optim.SGDOptions{LR: 0.1, Momentum: 0.9})
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProblem(t, r, 3, 2, 12)
			train := func(s *trial, o *optim.Optimizer) []float64 {
				for range 3 {
					s.forward(t)
					require.NoError(t, s.ZeroGradient())
					require.NoError(t, s.Backward(s.dy, nil))
					require.NoError(t, o.Step())
					require.NoError(t, o.SetLR(0.9*o.LR()))
				}
				return inOrder(t, s.Model, s.StateDict)
			}
			s, path := p.open(t, model.Config{Seed: 5}), filepath.Join(t.TempDir(), "optimizer")
			first := must(open(s.Model))
			train(s, first)
			require.NoError(t, checkpoint.SaveOptimizer(path, first))

			resumed := ckptLoaded(t, ckptBytes(t, s.Model)).Model
			second := must(open(resumed))
			require.NoError(t, checkpoint.LoadOptimizer(path, second))
			require.Equal(t, train(s, first), train(p.attach(resumed), second))

			stranger := must(open(build(t, policy.layer, model.Config{}, policy.inputs...)))
			require.ErrorContains(t, checkpoint.LoadOptimizer(path, stranger), "saved for another model")
		})
	}
}

func TestLossGradientsMatchFiniteDifferences(t *testing.T) {
	target := rltools.NewTensor([]float64{0.3, -2, 1, math.NaN(), 4, 0}, 3, 2)
	labels := rltools.NewTensor([]float64{1, -1, 0}, 3)
	options := &loss.Options{Weights: rltools.NewTensor([]float64{2, 0, 0.5}, 3)}
	for name, compute := range map[string]func(gradient, y rltools.Tensor) (float64, error){
		"mse":           func(g, y rltools.Tensor) (float64, error) { return loss.MSE(g, y, target, options) },
		"huber":         func(g, y rltools.Tensor) (float64, error) { return loss.Huber(g, y, target, 0.7, options) },
		"cross_entropy": func(g, y rltools.Tensor) (float64, error) { return loss.CrossEntropy(g, y, labels, options) },
	} {
		y, gradient := []float64{0.1, 0.5, -1, 2, 1.5, 0.2}, poisoned(rltools.Float64, 3, 2)
		value := func(y []float64) float64 { return must(compute(gradient, rltools.NewTensor(y, 3, 2))) }
		want := fd.Gradient(nil, value, y, &fd.Settings{Formula: fd.Central})
		require.Positive(t, value(y))
		requireClose(t, want, gradient.Float64(), 1e-8, name)
	}
}
