package tests

import (
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

func denseIn(config model.Config) (*model.Model, error) {
	return model.New(layers.Dense{Units: 3}, [][]int{{5}}, config)
}

func TestRoundedCopiesAreCountedAndFreed(t *testing.T) {
	places := placements()
	config := places[len(places)-1].config
	full, err := denseIn(config)
	require.NoError(t, err)
	rounded, err := full.To(model.Config{Matmul: rltools.MatmulBFloat16, Device: config.Device})
	require.NoError(t, err)
	empty := rounded.MemoryBytes()
	x, y := rltools.Zeros[float32](2, 5), poisoned(rltools.Float32, 2, 3)
	for _, pass := range []func(*model.Model) error{
		func(m *model.Model) error { return m.Forward(y, nil, x) },
		func(m *model.Model) error { return m.Evaluate(y, nil, x) },
		func(m *model.Model) error { return m.Forward(y, nil, x) },
	} {
		require.NoError(t, pass(full))
		require.NoError(t, pass(rounded))
		require.Greater(t, rounded.MemoryBytes(), full.MemoryBytes())
		require.NoError(t, full.ResetForwardState())
		require.NoError(t, rounded.ResetForwardState())
		require.Equal(t, empty, rounded.MemoryBytes())
	}
}

func TestMatmulComesFromTheFileOrFromLoading(t *testing.T) {
	for _, saved := range []rltools.Matmul{rltools.MatmulFull, rltools.MatmulBFloat16} {
		m, err := denseIn(model.Config{Matmul: saved})
		require.NoError(t, err)
		for _, asked := range []rltools.Matmul{rltools.MatmulFull, rltools.MatmulBFloat16} {
			loaded, err := ckptRead(ckptBytes(t, m), checkpoint.LoadOptions{Matmul: asked})
			require.NoError(t, err)
			require.Equal(t, max(saved, asked), loaded.Model.Config().Matmul)
		}
	}
	for _, config := range []model.Config{{Matmul: 2}, {Matmul: rltools.MatmulBFloat16, DType: rltools.Float64}} {
		_, err := denseIn(config)
		require.ErrorIs(t, err, rltools.ErrArgument)
		require.ErrorContains(t, err, "matmul")
	}
}
