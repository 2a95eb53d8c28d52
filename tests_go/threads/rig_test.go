// Package threads checks calls that overlap or are interrupted. `make test-race` runs it under the race
// detector, which does not see into assembly, so the models use the generic kernels.
package threads

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

const features, actions = 4, 2

// policy has all that a pass can change: running statistics, a state with step counts, and noise.
func policy(units int) rltools.Layer {
	return layers.Sequential{
		layers.Standardize{}, layers.Dense{Units: units, Activation: rltools.Tanh}, layers.BatchNorm{},
		layers.GRU{Units: units, AutoResetAfter: 7}, layers.Dense{Units: 2 * actions}, layers.SampleAndSquash{},
	}
}

func build(t *testing.T, layer rltools.Layer, config model.Config, shape ...int) *model.Model {
	t.Helper()
	config.Device = cpu.NewAt(cpu.Generic)
	m, err := model.New(layer, [][]int{shape}, config)
	require.NoError(t, err)
	return m
}

var zeros = rltools.Zeros[float32]

// gaussian gives the same numbers for the same shape.
func gaussian(shape ...int) rltools.Tensor {
	t := zeros(shape...)
	random := rand.New(rand.NewPCG(uint64(t.Len()), 1))
	for i := range t.Float32() {
		t.Float32()[i] = float32(random.NormFloat64())
	}
	return t
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func useThreads(t *testing.T, n int) {
	before := cpu.Threads()
	t.Cleanup(func() { require.NoError(t, cpu.SetThreads(before)) })
	require.NoError(t, cpu.SetThreads(n))
}

// values makes tensors comparable.
func values(tensors map[string]rltools.Tensor, err error) map[string][]float32 {
	named := map[string][]float32{}
	for name, t := range must(tensors, err) {
		named[name] = t.Float32()
	}
	return named
}
