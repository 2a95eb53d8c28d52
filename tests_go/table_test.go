package tests

import (
	"slices"

	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

// table holds one row for each layer and variant. Every conformance test runs all of it.
func table() []row {
	rows := []row{
		{name: "dense on positions", layer: layers.Dense{Units: 3, Activation: rltools.Tanh}, inputs: [][]int{{2, 3, 4}}},
		{name: "mlp", layer: layers.MLP{Units: 2, Hidden: []int{17, 9}, Activation: rltools.ReLU}, inputs: [][]int{{5}}},
		{name: "gru", layer: layers.GRU{Units: 9}, inputs: [][]int{{4}}},
		{name: "gru learned start", layer: layers.GRU{Units: 3, LearnInitialState: true}, inputs: [][]int{{4}}},
		{name: "gru fast", layer: layers.GRU{Units: 17, FastTanh: true}, inputs: [][]int{{4}}, approximateSlope: true},
		{name: "gru reset before", layer: layers.GRU{Units: 9, ResetBeforeLinear: true, LearnInitialState: true}, inputs: [][]int{{4}}},
		{name: "scanned gru reset before", layer: layers.Scan{Layer: layers.GRU{Units: 3, ResetBeforeLinear: true}}, inputs: [][]int{{3, 2}}},
		{name: "gru stack with step limits", inputs: [][]int{{3}}, layer: layers.Sequential{
			layers.GRU{Units: 4, AutoResetAfter: 2, LearnInitialState: true}, layers.GRU{Units: 2, AutoResetAfter: 3},
		}},
		{name: "lstm", layer: layers.LSTM{Units: 9}, inputs: [][]int{{4}}},
		{name: "lstm learned start", layer: layers.LSTM{Units: 3, LearnInitialState: true, AutoResetAfter: 3}, inputs: [][]int{{2}}},
		{name: "scanned gru", layer: layers.Scan{Layer: layers.GRU{Units: 5}}, inputs: [][]int{{3, 4}}},
		{name: "scanned lstm", inputs: [][]int{{4, 2}}, layer: layers.Sequential{
			layers.Dense{Units: 3}, layers.Scan{Layer: layers.LSTM{Units: 2}}, layers.Flatten{}, layers.GRU{Units: 2},
		}},
		{name: "standardize", layer: layers.Standardize{Clip: 1.5}, inputs: [][]int{{2, 5}}},
		{name: "sample and squash", layer: layers.SampleAndSquash{}, inputs: [][]int{{6}}, noise: []int{3}, logProb: true},
		{name: "policy", inputs: [][]int{{6}}, noise: []int{2}, logProb: true, layer: layers.Sequential{
			layers.Standardize{}, layers.Dense{Units: 8, Activation: rltools.ReLU}, layers.GRU{Units: 5},
			layers.Dense{Units: 4}, layers.SampleAndSquash{},
		}},
	}
	rows = slices.Concat(rows, imageRows(), smallRows(), branchRows(), graphRows(), wrapperRows(), mathRows())
	for f := rltools.Identity; f <= rltools.Softsign; f++ {
		rows = append(rows, row{
			name: "dense " + f.String(), layer: layers.Dense{Units: 19, Activation: f, Gain: 3}, inputs: [][]int{{3}},
			approximateSlope: f == rltools.FastTanh,
		})
	}
	return rows
}

// smallTable leaves out the large models, whose layers have rows of their own.
func smallTable() []row { return slices.DeleteFunc(table(), func(r row) bool { return r.large }) }

func pair(height, width int) layers.Pair { return layers.Pair{Height: height, Width: width} }

func imageRows() []row {
	image, same := [][]int{{5, 4, 3}}, pair(1, 1)
	conv := layers.Conv2d{Channels: 5, Kernel: pair(3, 2), Stride: pair(2, 1), Padding: pair(1, 0), Activation: rltools.SiLU}
	batch, perImage := conv, conv
	batch.Normalization, perImage.Normalization = layers.NormalizationBatch, layers.NormalizationLayer
	return []row{
		{name: "conv", layer: conv, inputs: image},
		{name: "depthwise conv", inputs: [][]int{{2, 5, 4, 3}}, layer: layers.Conv2d{
			Channels: 6, Kernel: pair(3, 2), Padding: pair(1, 3), Groups: 3, Dilation: pair(1, 2), Activation: rltools.Tanh,
		}},
		{name: "grouped conv", inputs: [][]int{{5, 4, 4}}, layer: layers.Conv2d{Channels: 26, Kernel: pair(2, 2), Stride: pair(2, 1), Groups: 2}},
		{name: "dilated conv", inputs: [][]int{{5, 4, 2}}, layer: layers.Conv2d{Channels: 3, Kernel: pair(2, 3), Padding: pair(4, 2), Dilation: pair(3, 2)}},
		{name: "conv on positions", layer: layers.Conv2d{Channels: 2, Kernel: same, Activation: rltools.ReLU}, inputs: [][]int{{2, 3, 2, 3}}},
		{name: "conv batch norm", layer: batch, inputs: image},
		{name: "conv batch norm frozen", layer: batch, inputs: image, mode: rltools.ModeEvaluation},
		{name: "conv layer norm", layer: perImage, inputs: image},
		{name: "resnet block", layer: layers.ResNetBlock{Channels: 3}, inputs: image},
		{name: "resnet block downsampling", layer: layers.ResNetBlock{Channels: 4, Stride: pair(2, 2)}, inputs: image},
		{name: "resnet18", layer: layers.ResNet18{Classes: 3}, inputs: [][]int{{9, 8, 3}}, mode: rltools.ModeEvaluation, large: true},
		{name: "depthwise", layer: layers.DynamicConv2d{Kernel: pair(3, 3), Padding: same, Activation: rltools.GELU}, inputs: [][]int{{5, 4, 3}, {3, 3, 3}}},
		{name: "dynamic", layer: layers.DynamicConv2d{Kernel: pair(2, 3), Stride: pair(2, 1), Activation: rltools.Tanh}, inputs: [][]int{{5, 4, 3}, {2, 3, 2, 3}}},
		{name: "max pool", layer: layers.MaxPool2d{Kernel: pair(3, 2), Stride: pair(2, 1), Padding: same}, inputs: image},
		{name: "avg pool", layer: layers.AvgPool2d{Kernel: pair(2, 3), Padding: same}, inputs: image},
		{name: "global pool", layer: layers.AvgPool2d{}, inputs: image},
		{name: "upsample", layer: layers.Upsample2d{Scale: pair(2, 3)}, inputs: image},
		{name: "resize", layer: layers.Upsample2d{Size: pair(3, 7)}, inputs: image},
		{name: "pad", layer: layers.Pad2d{Padding: []int{1, 0, 2, 3}, Value: -0.7}, inputs: [][]int{{2, 3, 2, 3}}},
		{name: "channels first", inputs: [][]int{{3, 5, 4}}, layer: layers.Sequential{
			layers.Transpose{Axes: []int{1, 2, 0}}, layers.Pad2d{Padding: []int{0, 1, 0, 0}}, conv,
			layers.Transpose{Axes: []int{-1, 0, 1}}, layers.Flatten{}, layers.Dense{Units: 2},
		}},
		{name: "cnn and gru", inputs: image, layer: layers.Sequential{conv, layers.Flatten{}, layers.GRU{Units: 2}}},
	}
}

func smallRows() []row {
	features := [][]int{{2, 5}}
	return []row{
		{name: "reshape", layer: layers.Sequential{layers.Flatten{}, layers.Unflatten{Shape: []int{5, 2}}}, inputs: features},
		{name: "layer norm", layer: layers.LayerNorm{}, inputs: features},
		{name: "batch norm", layer: layers.BatchNorm{Epsilon: 0.1}, inputs: features},
		{name: "batch norm frozen", layer: layers.BatchNorm{}, inputs: [][]int{{5}}, mode: rltools.ModeEvaluation},
		{name: "transpose", layer: layers.Transpose{Axes: []int{3, 1, 0, 2}}, inputs: [][]int{{2, 3, 4, 5}}},
		{name: "transpose in place", layer: layers.Transpose{Axes: []int{1, 0, 2}}, inputs: [][]int{{2, 1, 3}}},
		{name: "activation", layer: layers.Activation{Function: rltools.Mish}, inputs: features},
		{name: "clip", layer: layers.Clip{Low: []float64{-1}, High: []float64{0.5, 1, 1.5, 2, 0}}, inputs: features},
		{name: "clip above", layer: layers.Clip{High: []float64{0.5}}, inputs: features},
		{name: "scale shift", layer: layers.ScaleShift{Scale: []float64{1, 2, 0, -1, 3}, Shift: []float64{2}}, inputs: features},
		{name: "slice", layer: layers.Slice{Start: 1, Stop: -1}, inputs: features},
		{name: "softmax", layer: layers.Softmax{}, inputs: features},
		{name: "causal softmax", layer: layers.Softmax{Causal: true}, inputs: [][]int{{2, 4, 3}}},
		{name: "argmax", layer: layers.ArgMax{}, inputs: features},
		{name: "td3", layer: layers.TD3Sampling{}, inputs: features, noise: []int{2, 5}},
		{name: "learned vector", layer: layers.LearnedVector{Units: 3, Initial: -0.5}, inputs: features},
		{name: "embedding", layer: layers.Sequential{layers.ArgMax{}, layers.Embedding{Classes: 5, Units: 3}}, inputs: features},
	}
}

func branchRows() []row {
	dense, pass := layers.Dense{Units: 3, Activation: rltools.Tanh}, layers.Activation{}
	branches := func(list ...rltools.Layer) []rltools.Layer { return list }
	return []row{
		{name: "residual", layer: layers.Residual{Layer: layers.Residual{Layer: dense}, Activation: rltools.SiLU}, inputs: [][]int{{3}}},
		{name: "add", layer: layers.Add{Activation: rltools.ReLU}, inputs: [][]int{{2, 3}, {2, 3}}},
		{name: "concatenate", layer: layers.Concatenate{}, inputs: [][]int{{2, 3}, {2, 1}, {2, 4}}},
		{name: "tagged", layer: layers.Tagged{Layer: dense, Tags: []string{"a"}}, inputs: [][]int{{2}}},
		{name: "parallel", inputs: [][]int{{2}, {4}}, layer: layers.Parallel{Branches: branches(dense, layers.LSTM{Units: 2}), Head: dense}},
		{name: "fan-out", inputs: [][]int{{4}}, layer: layers.Sequential{
			dense, layers.Parallel{Branches: branches(dense, pass, layers.LearnedVector{Units: 2}, layers.GRU{Units: 2})},
		}},
		{name: "routed inputs", inputs: [][]int{{3}, {3}}, layer: layers.Parallel{
			Branches: branches(layers.Add{}, layers.Add{}, dense), Inputs: [][]int{{0, 1}, {1, 1}, {0}},
		}},
		{name: "generated kernels", inputs: [][]int{{4, 3, 2}, {3}}, layer: layers.Parallel{
			Branches: branches(layers.Conv2d{Channels: 2, Kernel: pair(1, 1)}, layers.Sequential{layers.Dense{Units: 8}, layers.Unflatten{Shape: []int{2, 2, 2}}}),
			Head:     layers.DynamicConv2d{Kernel: pair(2, 2)}, Separate: true,
		}},
	}
}

func graphRows() []row {
	dense, gate := layers.Dense{Units: 3}, layers.Dense{Units: 3, Activation: rltools.Sigmoid}
	aboveOne := layers.Sequential{layers.Activation{Function: rltools.Softplus}, layers.ScaleShift{Shift: []float64{1}}}
	return []row{
		{name: "matmul", layer: layers.MatMul{}, inputs: [][]int{{2, 3, 4}, {2, 4, 5}}},
		{name: "matmul transposed", layer: layers.MatMul{TransposeB: true, Scale: -0.3}, inputs: [][]int{{2, 3}, {4, 3}}},
		{name: "attention", layer: layers.Attention{Heads: 2, Causal: true}, inputs: [][]int{{3, 4}}},
		{name: "cross-attention", layer: layers.Attention{Heads: 1}, inputs: [][]int{{2, 3}, {4, 2}}},
		{name: "multiply", layer: layers.Multiply{}, inputs: [][]int{{2, 3}, {2, 3}}},
		{name: "divide", inputs: [][]int{{2, 3}, {2, 3}}, layer: layers.Graph{
			Layers: []rltools.Layer{aboveOne, layers.Divide{}}, Inputs: [][]int{{1}, {0, 2}},
		}},
		{name: "graph", inputs: [][]int{{3}}, layer: layers.Graph{
			Layers: []rltools.Layer{dense, gate, layers.Multiply{}, layers.Multiply{}, layers.GRU{Units: 3}, layers.Add{}, layers.Concatenate{}},
			Inputs: [][]int{{0}, {0}, {1, 2}, {2, 2}, {3}, {5, 1}, {6, 4, 0}},
		}},
		{name: "unused inputs", inputs: [][]int{{4}, {2}, {2, 3}}, layer: layers.Graph{Layers: []rltools.Layer{gate}, Inputs: [][]int{{1}}}},
	}
}

func wrapperRows() []row {
	twice := func(layer rltools.Layer) rltools.Layer {
		shared := layers.Shared{Layer: layer, Key: "key"}
		return layers.Sequential{shared, layers.Activation{Function: rltools.Tanh}, shared}
	}
	frozen := func(layer rltools.Layer, names ...string) rltools.Layer {
		return layers.Frozen{Layer: layer, Parameters: names}
	}
	dense, vector, image := layers.Dense{Units: 3, Activation: rltools.Tanh}, [][]int{{3}}, [][]int{{5, 4, 3}}
	conv := layers.Conv2d{Channels: 3, Kernel: pair(3, 3), Padding: pair(1, 1), Normalization: layers.NormalizationBatch}
	return []row{
		{name: "frozen dense", inputs: vector, layer: layers.Sequential{frozen(dense, "weights"), frozen(dense), frozen(dense, "biases")}},
		{name: "frozen conv", inputs: image, layer: layers.Sequential{frozen(conv, "weights", "beta"), frozen(conv, "biases", "gamma")}},
		{name: "frozen recurrent", inputs: vector, layer: layers.Sequential{
			frozen(layers.GRU{Units: 3}, "weights_input", "biases_hidden"), frozen(layers.LSTM{Units: 3}, "biases_input", "weights_hidden"),
		}},
		{name: "frozen layer norm", inputs: [][]int{{5}}, layer: layers.Parallel{
			Branches: []rltools.Layer{frozen(layers.LayerNorm{}, "gamma"), frozen(layers.LayerNorm{}, "beta")},
		}},
		{name: "shared dense", inputs: vector, layer: twice(layers.Sequential{frozen(layers.Standardize{}), dense})},
		{name: "shared conv", inputs: image, layer: twice(conv)},
		{name: "shared gru", inputs: vector, layer: twice(layers.GRU{Units: 3, LearnInitialState: true})},
	}
}

// placement is a device and a dtype, with the error that they may have against float64.
type placement struct {
	name      string
	config    model.Config
	tolerance float64
}

// placements lists the CPU's or, in a run that is meant for the GPU, only that.
func placements() []placement {
	if gpuRequired() {
		return []placement{{"cuda", onGPU, 1e-5}}
	}
	list := []placement{{"float64", model.Config{DType: rltools.Float64}, 1e-12}}
	for _, level := range cpu.Levels() {
		list = append(list, placement{"float32 " + level.String(), model.Config{Device: cpu.NewAt(level)}, 1e-5})
	}
	return list
}
