package tests

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
	"hyperdrone/rltools/optim"
)

func TestAnMLPIsLinearOnlyOnRequest(t *testing.T) {
	for message, mlp := range map[string]layers.MLP{
		"layer 0 (mlp): its hidden layers have no activation": {Units: 1, Hidden: []int{2}},
		"Activation or Linear, got both":                      {Units: 1, Hidden: []int{2}, Activation: rltools.ReLU, Linear: true},
	} {
		_, err := model.New(layers.Sequential{mlp}, [][]int{{3}}, model.Config{})
		assert.ErrorIs(t, err, rltools.ErrArgument)
		assert.ErrorContains(t, err, message)
	}
	for _, mlp := range []layers.MLP{{Units: 1, Hidden: []int{2}, Linear: true}, {Units: 1}} {
		assert.Equal(t, mlp, ckptLoaded(t, ckptBytes(t, build(t, mlp, model.Config{}, []int{3}))).Model.Layer())
	}
}

func TestOptimizerSettingsThatAreLeftOutArePyTorchs(t *testing.T) {
	// The distance that a parameter moves under the gradients 1 and then 3.
	moved := func(open func(*model.Model) (*optim.Optimizer, error)) float64 {
		m := build(t, layers.LearnedVector{Units: 1}, model.Config{DType: rltools.Float64}, []int{1})
		o, err := open(m)
		require.NoError(t, err)
		for _, g := range []float64{1, 3} {
			require.NoError(t, m.ZeroGradient())
			require.NoError(t, m.Forward(rltools.Zeros[float64](1), nil, rltools.Zeros[float64](1)))
			require.NoError(t, m.Backward(rltools.NewTensor([]float64{g}, 1), nil))
			require.NoError(t, o.Step())
		}
		return -inOrder(t, m, m.StateDict)[0]
	}
	adam := func(options optim.AdamOptions) float64 {
		return moved(func(m *model.Model) (*optim.Optimizer, error) { return optim.NewAdam(m, options) })
	}
	second := (0.09 + 0.3) / (1 - 0.9*0.9) / (math.Sqrt((0.000999+0.009)/(1-0.999*0.999)) + 1e-8)
	assert.InDelta(t, 1e-3*(1/(1+1e-8)+second), adam(optim.AdamOptions{}), 1e-15)
	assert.InDelta(t, 2, adam(optim.AdamOptions{LR: 1, Beta1: new(0.0), Beta2: new(0.0), Epsilon: new(0.0), EpsilonSqrt: 1e-9}), 1e-15)
	assert.InDelta(t, 4e-3, moved(func(m *model.Model) (*optim.Optimizer, error) { return optim.NewSGD(m, optim.SGDOptions{}) }), 1e-15)
}

func TestZerosOfAnImpossibleShapeAreRefused(t *testing.T) {
	m := build(t, layers.Dense{Units: 2}, model.Config{}, []int{3})
	assert.Equal(t, make([]float32, 6), rltools.Zeros[float32](2, 3).Float32())
	for _, rows := range []int{-1, math.MaxInt} {
		assert.ErrorIs(t, m.Evaluate(rltools.Zeros[float32](rows, 2), nil, rltools.Zeros[float32](rows, 3)), rltools.ErrShape)
	}
}

func TestValuesPrintBriefly(t *testing.T) {
	m := build(t, layers.Dense{Units: 2}, model.Config{}, []int{3})
	assert.Equal(t, "dense from [[3]] to [2], 8 float32 parameters on cpu", fmt.Sprint(m))
	assert.Equal(t, "no model float64[2 3] no tensor rollout",
		fmt.Sprint(new(model.Model), rltools.Zeros[float64](2, 3), rltools.Tensor{}, rltools.ModeRollout))
}
