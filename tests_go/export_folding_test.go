package tests

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32"
	"hyperdrone/rltools/layers"
)

func TestExportFoldsStandardizeOnlyWhereAccurate(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		clip, mean float64
		folds      bool
	}{"near zero": {0, 0.5, true}, "far from zero": {0, 1000, false}, "clipped": {3, 0.5, false}} {
		m := exportModel(t, layers.Sequential{layers.Standardize{Clip: c.clip}, layers.GRU{Units: 5}}, 4)
		exportSet(t, m, "mean", c.mean)
		exportSet(t, m, "precision", 4, 0, -2)
		dir, _ := exportTo(t, m)
		if source := exportTree(t, dir)["src/policy.c"]; c.folds {
			assert.NotContains(t, source, " standardize(", name)
		} else {
			assert.Contains(t, source, " standardize(", name)
		}
		x := exportNoise(4 * 20)
		for i := range x {
			x[i] = x[i]/4 + float32(c.mean)
		}
		exportCompare(t, m, x, 1e-6, 1)
	}
}

func TestExportFoldsBatchNorm(t *testing.T) {
	m := exportModel(t, layers.Conv2d{Channels: 4, Kernel: pair(3, 3), Normalization: layers.NormalizationBatch}, 5, 6, 2)
	_, report := exportTo(t, m)
	assert.Equal(t, 4*(4*3*3*2+4), report.WeightBytes)
	assert.Equal(t, 3*4*4*3*3*2, report.MultiplyAdds)

	exportSet(t, m, "running_var", -1)
	_, err := esp32.Export(t.TempDir(), m, esp32.Options{})
	require.ErrorIs(t, err, rltools.ErrNotFinite)
	assert.ErrorContains(t, err, "conv2d")
}

func TestExportReshapesAndElementwiseLayersTakeNoMemory(t *testing.T) {
	_, report := exportTo(t, exportModel(t, layers.Sequential{
		layers.Flatten{}, layers.Dense{Units: 100}, layers.Unflatten{Shape: []int{10, 10}}, layers.LayerNorm{},
		layers.ScaleShift{}, layers.Clip{Low: []float64{0}}, layers.Softmax{}, layers.Flatten{}, layers.Slice{Start: 3},
		layers.Activation{Function: rltools.Tanh}, layers.TD3Sampling{},
	}, 2, 2))
	assert.Equal(t, 4*(4+100), report.StateBytes)
}
