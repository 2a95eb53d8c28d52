package engine

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"

	"hyperdrone/internal/compute"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
	"hyperdrone/rltools/layers"
)

var image = []int{6, 5, 3}

func conv(channels int, f rltools.Activation, n layers.Normalization) layers.Conv2d {
	return layers.Conv2d{Channels: channels, Kernel: layers.Square(3), Padding: layers.Square(1), Activation: f, Normalization: n}
}

// groupedModels has each kind of node that drops its output, and each that reads one.
func groupedModels() map[string]rltools.Layer {
	normalized := func(channels int, f rltools.Activation) layers.Conv2d {
		return conv(channels, f, layers.NormalizationBatch)
	}
	shared := layers.Shared{Key: "k", Layer: normalized(3, rltools.ELU)}
	return map[string]rltools.Layer{
		"block":        layers.ResNetBlock{Channels: 3},
		"downsampling": layers.ResNetBlock{Channels: 8, Stride: layers.Square(2)},
		"blocks":       layers.Sequential{layers.ResNetBlock{Channels: 3}, layers.ResNetBlock{Channels: 3}, layers.AvgPool2d{}},
		"pools": layers.Sequential{
			normalized(4, rltools.Tanh), layers.MaxPool2d{Kernel: layers.Square(2)}, normalized(9, rltools.GELU), layers.AvgPool2d{},
		},
		"plain readers": layers.Sequential{
			normalized(4, rltools.Mish), conv(4, rltools.SiLU, ""), normalized(4, rltools.ReLU), conv(2, rltools.Identity, ""),
		},
		"kept outputs": layers.Sequential{
			normalized(3, rltools.ReLU), conv(3, rltools.ReLU, layers.NormalizationLayer), normalized(5, rltools.GELU),
		},
		"plain sum": layers.Residual{Layer: normalized(3, rltools.ReLU)},
		"gelu sum":  layers.Sequential{normalized(3, rltools.ReLU), layers.Residual{Layer: normalized(3, rltools.Identity), Activation: rltools.GELU}},
		"frozen":    layers.Sequential{normalized(3, rltools.ReLU), layers.Frozen{Layer: layers.ResNetBlock{Channels: 3}}},
		"shared":    layers.Sequential{shared, shared, layers.AvgPool2d{}},
	}
}

func randomTensor(seed uint64, rows int, shape []int) rltools.Tensor {
	t, random := memory.NewTensor(rltools.Float64, append([]int{rows}, shape...)...), rand.New(rand.NewPCG(seed, 0))
	for i := range t.Float64() {
		t.Float64()[i] = random.NormFloat64()
	}
	return t
}

// withGroups builds a model whose parameters are far from their initial zeros and ones.
func withGroups(t *testing.T, layer rltools.Layer, elements int) *Model {
	m, err := New(layer, [][]int{image}, Config{DType: rltools.Float64})
	require.NoError(t, err)
	m.groupElements = elements
	values, _ := m.Flat()
	for i := range values.Float64() {
		values.Float64()[i] += 0.3 * math.Sin(float64(i))
	}
	return m
}

// allPasses returns what each call gives, with the gradients and running statistics that they leave.
func allPasses(t *testing.T, m *Model, rows int, mode rltools.Mode) map[string][]float64 {
	out := m.OutputShape()
	x, y, dy := randomTensor(1, rows, image), randomTensor(2, rows, out), randomTensor(3, rows, out)
	dx, dxAgain, output := randomTensor(4, rows, image), randomTensor(5, rows, image), randomTensor(6, rows, out)
	require.NoError(t, m.Forward(y, &PassOptions{Mode: mode}, x))
	clear(x.Float64())
	require.NoError(t, m.BackwardInput(dy, nil, dx))
	require.NoError(t, m.Backward(dy, nil))
	require.NoError(t, m.BackwardFull(dy, nil, dxAgain))
	values, gradients := m.Flat()
	for i := range values.Float64() {
		values.Float64()[i] *= 1.01
	}
	require.NoError(t, m.Output(output))
	require.Equal(t, y.Float64(), output.Float64())
	require.Equal(t, dx.Float64(), dxAgain.Float64())
	return map[string][]float64{"y": y.Float64(), "dx": dx.Float64(), "values": values.Float64(), "gradients": gradients.Float64()}
}

func TestGroupsGiveTheResultsOfTheWholeBatch(t *testing.T) {
	models := groupedModels()
	for _, name := range slices.Sorted(maps.Keys(models)) {
		for _, elements := range []int{1, 250, 2900} {
			t.Run(fmt.Sprint(name, " ", elements), func(t *testing.T) {
				whole, grouped := withGroups(t, models[name], compute.GroupElements), withGroups(t, models[name], elements)
				for _, mode := range []rltools.Mode{rltools.ModeDefault, rltools.ModeEvaluation} {
					for _, rows := range []int{2, 83, 5, 7} {
						want, got := allPasses(t, whole, rows, mode), allPasses(t, grouped, rows, mode)
						for key := range want {
							require.True(t, floats.EqualApprox(want[key], got[key], 1e-9), "%s of %d rows", key, rows)
						}
					}
				}
				require.Less(t, grouped.MemoryBytes(), whole.MemoryBytes())
			})
		}
	}
}

func TestIsNaNSeesDroppedValues(t *testing.T) {
	m := withGroups(t, layers.Residual{Layer: layers.Conv2d{Channels: 3, Kernel: layers.Square(1), Normalization: layers.NormalizationBatch}}, 250)
	x, y := randomTensor(1, 9, image), randomTensor(2, 9, image)
	for _, last := range []float64{1, math.NaN()} {
		x.Float64()[x.Len()-1] = last
		require.NoError(t, m.Forward(y, &PassOptions{Mode: rltools.ModeEvaluation}, x))
		found, err := m.IsNaN(false)
		require.NoError(t, err)
		require.Equal(t, math.IsNaN(last), found)
	}
}

// plannedBatches returns the size of the tape in batches of the input. It allocates nothing of that size.
func plannedBatches(t *testing.T, layer rltools.Layer, rows int) float64 {
	shape := []int{32, 32, 64}
	m, err := New(layer, [][]int{shape}, Config{})
	require.NoError(t, err)
	m.makeTape()
	return float64(m.tape.layOut(compute.Extent{Steps: 1, Batch: rows})) / float64(rows*graph.Count(shape))
}

func TestPlannedSizeOfResidualBlocks(t *testing.T) {
	block := layers.ResNetBlock{Channels: 64}
	// The input, two convolutions' results and one gradient, and two groups of 64 images.
	require.InDelta(t, 4.4, plannedBatches(t, block, 320), 0.001)
	// A block adds its two results and its input. All share a second gradient.
	require.InDelta(t, 8.4, plannedBatches(t, layers.Sequential{block, block}, 320), 0.001)
	require.InDelta(t, 11.4, plannedBatches(t, layers.Sequential{block, block, block}, 320), 0.001)
	// A small batch keeps all six values, with one gradient and its scratch.
	require.InDelta(t, 8, plannedBatches(t, block, 32), 0.001)
}
