package checkpoint

import (
	"slices"
	"strconv"
	"strings"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/raw"
	"hyperdrone/rltools/checkpoint/internal/tree"
	"hyperdrone/rltools/layers"
)

// layer writes a link that unroll gave. RLtools' types have our names.
func (e *export) layer(n *tree.Node, l link, in [][]int) {
	set(n, "type", l.layer.Kind())
	lowered := func(n *tree.Node, name string) {
		if nodes := e.nodes[graph.Join(l.path, name)]; nodes != nil {
			e.layer(n, link{nodes[0].Layer, nodes[0].Path}, nil)
		}
	}
	switch layer := l.layer.(type) {
	case diagonal:
		e.diagonal(n, l, layer)
	case layers.Parallel:
		e.parallel(n, l, layer, in)
	case layers.Sequential:
		n.Attributes = nil
		e.group(n.Add("multi_agent_wrapper").Add("content"), agentsOf(layer), graph.Join(l.path, "1"), nil)
	case layers.MLP:
		set(n, "num_layers", len(layer.Hidden)+1)
		lowered(n.Add("input_layer"), "0")
		for i := range len(layer.Hidden) - 1 {
			lowered(n.Add("hidden_layers").Add(strconv.Itoa(i)), strconv.Itoa(i+1))
		}
		e.layer(n.Add("output_layer"), outputLayer(l, layer), nil)
		e.lastMLP = n
	case layers.ResNetBlock:
		for _, name := range []string{"conv1", "conv2", "downsample"} {
			lowered(n.Add(name), name) // an empty group leaves no member
		}
	default:
		e.leaf(n, l)
	}
}

func (e *export) leaf(n *tree.Node, l link) {
	switch layer := l.layer.(type) {
	case layers.Dense:
		e.activation(n, l, layer.Activation)
	case layers.GRU:
		if layer.FastTanh {
			set(n, "fast_tanh", true)
			e.note("%s: RLtools must be built with fast tanh for this layer; PX4 is not, and will fail its start check", graph.Describe(l.path, "gru"))
		} else {
			e.ordinaryGRUs = append(e.ordinaryGRUs, n)
		}
		if layer.AutoResetAfter != 0 {
			e.refuse(l, "the file cannot record auto_reset_after=%d, as its reader decides when to reset; "+
				"build the model without it, copy the parameters with load_state_dict, and export that", layer.AutoResetAfter)
		}
	case layers.Standardize:
		if layer.Clip != 0 {
			e.refuseClip(l)
		}
	case layers.Clip:
		e.refuseClip(l)
	case layers.ScaleShift, layers.BatchNorm:
		e.refuse(l, "RLtools has no such layer; it must follow a Dense, MLP or Conv2d without an activation, "+
			"or take a vector of at most %d features", maxDiagonal)
	case layers.SampleAndSquash:
	case layers.TD3Sampling:
		if n.Attributes = map[string]string{}; layer.Std != 0 && layer.Std != usualStd {
			set(n, "std", layer.Std)
		}
	case flatEmbedding, layers.Embedding:
		if set(n, "type", "embedding"); l.layer.Kind() == "embedding" || !slices.Equal(e.input(l), []int{1}) {
			e.refuse(l, "RLtools' is an Embedding of one index followed by a Flatten")
		}
	default:
		if !e.imageLayer(n, l) {
			e.refuse(l, "RLtools' checkpoints have no such layer")
			return
		}
	}
	for _, p := range e.nodes[l.path][0].Parameters {
		name := p.Name[strings.LastIndex(p.Name, ".")+1:]
		if t := raw.Convert(e.parameter(l, name), e.dtype); strings.HasPrefix(name, "running_") {
			n.Add(name).Tensor = t
		} else {
			addParameter(n, name, t)
		}
	}
}

// addParameter gives the parameter's group an empty meta. RLtools skips gamma and beta without one.
func addParameter(n *tree.Node, name string, t rltools.Tensor) {
	group := n.Add(name)
	group.Attributes = map[string]string{}
	group.Add("parameters").Tensor = t
}

// imageLayer reports whether l is one.
func (e *export) imageLayer(n *tree.Node, l link) bool {
	switch layer := l.layer.(type) {
	case layers.Conv2d:
		e.activation(n, l, layer.Activation)
		set(n, "output_channels", layer.Channels)
		set(n, "input_channels", last(e.input(l), 1)[0])
		set(n, "normalization", keyOf(normalizations, layer.Normalization))
		setWindow(n, layer.Kernel, layer.Stride, layer.Padding, layers.Square(1))
	case layers.MaxPool2d:
		setWindow(n, layer.Kernel, layer.Stride, layer.Padding, layer.Kernel)
	case layers.AvgPool2d:
		if layer != (layers.AvgPool2d{}) {
			e.refuse(l, "RLtools' averages only whole images")
		}
	case layers.Flatten:
		if len(e.input(l)) != 3 {
			e.refuse(l, "RLtools' flattens only an image, got %s", graph.Format(e.input(l)))
		}
	case layers.Unflatten:
		if len(layer.Shape) != 3 {
			e.refuse(l, "RLtools' gives only images, got %s", graph.Format(layer.Shape))
			break
		}
		for axis, name := range []string{"height", "width", "channels"} {
			set(n, name, layer.Shape[axis])
		}
	case layers.DynamicConv2d:
		e.refuse(l, "RLtools' checkpoints cannot record its geometry")
	default:
		return false
	}
	return true
}

func setWindow(n *tree.Node, kernel, stride, padding, usualStride layers.Pair) {
	if stride == (layers.Pair{}) {
		stride = usualStride
	}
	for i, value := range []int{kernel.Height, kernel.Width, stride.Height, stride.Width, padding.Height, padding.Width} {
		set(n, tree.Window[i], value)
	}
}

func (e *export) activation(n *tree.Node, l link, f rltools.Activation) {
	name := keyOf(activations, f)
	if set(n, "activation_function", name); name == "" {
		e.refuse(l, "RLtools has no activation %s", f)
	}
}

// keyOf returns "" if no key has the value.
func keyOf[T comparable](names map[string]T, value T) string {
	for name, candidate := range names {
		if candidate == value {
			return name
		}
	}
	return ""
}
