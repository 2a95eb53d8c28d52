package checkpoint

import (
	"slices"
	"strconv"
	"strings"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/raw"
	"hyperdrone/rltools/checkpoint/internal/tree"
	"hyperdrone/rltools/layers"
)

// layer writes one link of a chain that unroll built.
func (e *export) layer(n *tree.Node, l link, in [][]int) {
	set(n, "type", l.kind)
	switch layer := l.container.(type) {
	case layers.Parallel:
		e.parallel(n, l, layer, in)
	case layers.Sequential:
		n.Attributes = nil
		e.group(n.Add("multi_agent_wrapper").Add("content"), layer[1], graph.Join(l.path, "1"), nil)
	case layers.MLP:
		set(n, "num_layers", len(layer.Hidden)+1)
		e.layer(n.Add("input_layer"), e.part(l, "0"), nil)
		for i := range len(layer.Hidden) - 1 {
			e.layer(n.Add("hidden_layers").Add(strconv.Itoa(i)), e.part(l, strconv.Itoa(i+1)), nil)
		}
		e.layer(n.Add("output_layer"), linkTo(l.node), nil)
		e.lastMLP = n
	case layers.ResNetBlock:
		for _, name := range []string{"conv1", "conv2", "downsample"} {
			if e.nodes[graph.Join(l.path, name)] != nil {
				e.layer(n.Add(name), e.part(l, name), nil)
			}
		}
	default:
		e.leaf(n, l)
	}
}

func (e *export) leaf(n *tree.Node, l link) {
	const lacking = "RLtools' checkpoints have no such layer"
	switch op := l.node.Op.(type) {
	case graph.Affine:
		if e.activation(n, l, op.Activation); l.diagonal != nil {
			e.addDiagonal(n, l.diagonal)
			return
		}
	case graph.Recurrent:
		if op.Cell == backend.LSTM {
			e.refuse(l, lacking)
			return
		}
		e.gru(n, l, op)
	case graph.Standardize:
		if op.Clip != 0 {
			e.refuseClip(l)
		}
	case graph.Clip:
		e.refuseClip(l)
	case graph.ScaleShift, graph.Normalize:
		if norm, ok := op.(graph.Normalize); ok && norm.Norm != graph.BatchNorm {
			e.refuse(l, lacking)
			return
		}
		e.refuse(l, "RLtools has no such layer; it must follow a Dense, MLP or Conv2d without an activation, "+
			"or take a vector of at most %d features", maxDiagonal)
	case graph.Squash:
	case graph.Perturb:
		if n.Attributes = map[string]string{}; op.Std != usualStd {
			set(n, "std", op.Std)
		}
	case graph.Gather:
		if set(n, "type", "embedding"); l.kind != flatEmbedding || !slices.Equal(l.input(), []int{1}) {
			e.refuse(l, "RLtools supports only an Embedding of one index followed by a Flatten")
		}
	case graph.Conv:
		e.activation(n, l, op.Activation)
		if op.Window.Groups > 1 {
			e.refuse(l, "RLtools has no grouped or depthwise convolution, and this one has groups=%d", op.Window.Groups)
		}
		if op.Window.Dilated() {
			e.refuse(l, "RLtools has no dilated convolution, and this one has dilation=%s", graph.Format(op.Window.Dilation[:]))
		}
		set(n, "output_channels", op.Out)
		set(n, "input_channels", op.Window.Channels)
		set(n, "normalization", normNames[op.Norm])
		setWindow(n, op.Window)
	case graph.Pool:
		if op.Max {
			setWindow(n, op.Window)
		} else if len(l.node.Output.Shape) == len(l.input()) {
			e.refuse(l, "RLtools averages only whole images")
		}
	case graph.Reshape:
		e.reshape(n, l)
	case graph.DynamicConv:
		e.refuse(l, "RLtools' checkpoints cannot record its geometry")
	default:
		e.refuse(l, lacking)
		return
	}
	for _, p := range l.node.Parameters {
		name := p.Name[strings.LastIndex(p.Name, ".")+1:]
		if t := raw.Convert(e.parameter(l, name), e.DType); strings.HasPrefix(name, "running_") {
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

func (e *export) gru(n *tree.Node, l link, op graph.Recurrent) {
	if op.Cell == backend.ResetBeforeGRU {
		e.refuse(l, "RLtools' GRU has no reset_before_linear; export to C or to ONNX instead")
	}
	if op.Cell == backend.FastGRU {
		set(n, "fast_tanh", true)
		e.note("%s: RLtools must be built with fast tanh for this layer; PX4 is not, and will fail its start check", l)
	} else {
		e.ordinaryGRUs = append(e.ordinaryGRUs, n)
	}
	if op.AutoResetAfter != 0 {
		e.refuse(l, "the file cannot record auto_reset_after=%d, as its reader decides when to reset; "+
			"build the model without it, copy the parameters with load_state_dict, and export that", op.AutoResetAfter)
	}
}

// reshape writes a flatten, which gives a vector, or an unflatten, which splits the last axis.
func (e *export) reshape(n *tree.Node, l link) {
	in, out := l.input(), l.node.Output.Shape
	if len(out) == 1 {
		if len(in) != 3 {
			e.refuse(l, "RLtools flattens only an image, got %s", graph.Format(in))
		}
		return
	}
	split := out[len(in)-1:]
	if len(split) != 3 {
		e.refuse(l, "RLtools unflattens only into images, got %s", graph.Format(split))
		return
	}
	for axis, name := range []string{"height", "width", "channels"} {
		set(n, name, split[axis])
	}
}

var normNames = map[graph.Norm]string{graph.NoNorm: "NONE", graph.BatchNorm: "BATCH_NORM", graph.LayerNorm: "LAYER_NORM"}

func setWindow(n *tree.Node, w backend.Window) {
	for i, value := range slices.Concat(w.Kernel[:], w.Stride[:], w.Padding[:]) {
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
