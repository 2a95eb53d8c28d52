package tests

import (
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

func TestGoroutinesShareOneCopyOfPackedWeights(t *testing.T) {
	const channels, weightBytes = 256, 4 * 9 * 256 * 256
	layer, shape := layers.Conv2d{Channels: channels, Kernel: layers.Square(3), Padding: layers.Square(1)}, []int{6, 6, channels}
	x := tensorOf(rltools.Float32, gaussian(rand.New(rand.NewPCG(1, 2)), count(shape)), shape...)
	trainable, want := build(t, layer, model.Config{Capability: rltools.CapabilityBackward}, shape), poisoned(rltools.Float32, shape...)
	require.NoError(t, trainable.Evaluate(want, nil, x))
	require.InEpsilon(t, weightBytes, trainable.MemoryBytes(), 0.05)

	m := build(t, layer, model.Config{Capability: rltools.CapabilityForward}, shape)
	var group sync.WaitGroup
	var results [4]rltools.Tensor
	for i := range results {
		results[i] = poisoned(rltools.Float32, shape...)
		group.Go(func() { assert.NoError(t, m.Evaluate(results[i], nil, x)) })
	}
	group.Wait()
	for _, y := range results {
		requireClose(t, valuesOf(want), valuesOf(y), 5e-6, "y")
	}
	require.InEpsilon(t, weightBytes*(9+16)/9, m.MemoryBytes(), 0.05)
}
