package checkpoint

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/tree"
	"hyperdrone/rltools/layers"
)

// converters holds one function for each of RLtools' layer types. Shapes are checked later,
// against the built graph.
var converters map[string]func(*conversion, source) rltools.Layer

// A plain initialiser would be a cycle, since containers look their layers up here.
func init() {
	converters = map[string]func(*conversion, source) rltools.Layer{
		"sequential":          (*conversion).sequential,
		"dense":               (*conversion).dense,
		"gru":                 (*conversion).gru,
		"mlp":                 (*conversion).mlp,
		"standardize":         (*conversion).standardize,
		"sample_and_squash":   (*conversion).sampleAndSquash,
		"":                    (*conversion).untyped,
		"td3_sampling":        (*conversion).td3Sampling,
		"embedding":           func(c *conversion, s source) rltools.Layer { return c.chain(s, []*tree.Node{s.Node}) },
		"parallel":            (*conversion).parallel,
		"multi_agent_wrapper": (*conversion).multiAgent,
		"conv2d":              (*conversion).conv2d,
		"resnet_block":        (*conversion).resnetBlock,
		"dynamic_conv2d":      (*conversion).dynamicConv2d,
		"max_pool2d":          (*conversion).maxPool2d,
		"avg_pool2d":          func(*conversion, source) rltools.Layer { return layers.AvgPool2d{} },
		"flatten":             (*conversion).flatten,
		"unflatten":           (*conversion).unflatten,
	}
}

var activations = map[string]rltools.Activation{
	"IDENTITY":  rltools.Identity,
	"RELU":      rltools.ReLU,
	"TANH":      rltools.Tanh,
	"SIGMOID":   rltools.Sigmoid,
	"FAST_TANH": rltools.FastTanh,
	"GELU":      rltools.GELURLtools,
}

// activation returns the layer's own or, if it records none, the implied one.
func (c *conversion) activation(n *tree.Node, implied string) rltools.Activation {
	name := cmp.Or(n.Attributes["activation_function"], implied)
	activation, ok := activations[name]
	if name == "" {
		c.fail(n, "the file does not record its activation_function")
	} else if !ok {
		c.fail(n, "activation_function %.40q is not supported", name)
	}
	return activation
}

func (c *conversion) sequential(s source) rltools.Layer {
	nodes := c.numbered(s.Find("layers"), "")
	if nodes == nil {
		c.fail(s.Node, "it has no layers")
	}
	return c.chain(s, nodes)
}

func (c *conversion) chain(s source, nodes []*tree.Node) layers.Sequential {
	var chain layers.Sequential
	in := s.in
	for i, n := range nodes {
		inner, start := s.inner(n, strconv.Itoa(len(chain)), in), len(chain)
		if i+1 < len(nodes) {
			inner.next = nodes[i+1]
		}
		if kindOf(n) == "embedding" { // RLtools replaces the index's axis, while we add one
			weights := c.parameter(inner, "weights", 2)
			chain = append(chain, layers.Embedding{Classes: weights[0], Units: weights[1]}, layers.Flatten{})
		} else {
			chain = append(chain, c.anyLayer(inner))
		}
		if inner.next != nil {
			in = c.after(chain[start:], in)
		}
	}
	return chain
}

func (c *conversion) dense(s source) rltools.Layer {
	activation := c.activation(s.Node, "")
	weights := c.parameter(s, "weights", 2)
	c.parameter(s, "biases", 1)
	return layers.Dense{Units: weights[0], Activation: activation}
}

// maxSeparateGRUs is how many GRUs get their own guess at the kind of tanh. Any others share the last guess.
const maxSeparateGRUs = 4

func (c *conversion) gru(s source) rltools.Layer {
	c.parameter(s, "weights_input", 2)
	l := layers.GRU{Units: c.parameter(s, "weights_hidden", 2)[1]}
	c.parameter(s, "biases_input", 1)
	c.parameter(s, "biases_hidden", 1)
	c.parameter(s, "initial_hidden_state", 1)
	if flag, recorded := s.Attributes["fast_tanh"]; recorded {
		l.FastTanh = flag == "true"
	} else {
		subject := "whether its GRU number " + strconv.Itoa(min(len(c.fastTanh)+1, maxSeparateGRUs)) + " uses fast tanh"
		l.FastTanh = c.guess(question{subject: subject, options: 2, advice: fastTanhAdvice}) == 1
	}
	c.fastTanh = append(c.fastTanh, l.FastTanh)
	return l
}

const fastTanhAdvice = "; pass fast_tanh=False, which is RLtools' default, or True " +
	"(--no-fast-tanh or --fast-tanh on the command line, LoadOptions.FastTanh in Go)"

func (c *conversion) mlp(s source) rltools.Layer {
	nodes := c.mlpLayers(s.Node)
	var chain layers.Sequential
	var mlp layers.MLP
	uniform := true
	for i, n := range nodes {
		if kind := n.Attributes["type"]; kind != "" && kind != "dense" { // older files leave it out
			c.fail(n, "layer type %.40q is not supported in an mlp", kind)
			continue
		}
		dense := c.dense(s.inner(n, strconv.Itoa(i), nil)).(layers.Dense)
		if chain = append(chain, dense); i == 0 {
			mlp.Activation = dense.Activation
		}
		if i < len(nodes)-1 {
			mlp.Hidden, uniform = append(mlp.Hidden, dense.Units), uniform && dense.Activation == mlp.Activation
		} else {
			mlp.Units, mlp.OutputActivation = dense.Units, dense.Activation
		}
	}
	if !uniform {
		return chain
	}
	mlp.Linear = len(mlp.Hidden) > 0 && mlp.Activation == rltools.Identity
	return mlp
}

// mlpLayers lists an mlp's layers from input to output.
func (c *conversion) mlpLayers(n *tree.Node) []*tree.Node {
	first, last := n.Find("input_layer"), n.Find("output_layer")
	hidden, older := c.numbered(n.Find("hidden_layers"), ""), c.numbered(n, "hidden_layer_")
	nodes := slices.Concat([]*tree.Node{first}, hidden, older, []*tree.Node{last})
	switch count, err := n.Count("num_layers"); {
	case first == nil || last == nil:
		c.fail(n, "its input_layer or output_layer is missing")
		return nil
	case hidden != nil && older != nil:
		c.fail(n, "it has both hidden_layers/0 and hidden_layer_0")
	case n.Attributes["num_layers"] == "" && n.Attributes["type"] == "": // older files have neither
	case err != nil:
		c.fail(n, "%v", err)
	case count != len(nodes):
		c.fail(n, "num_layers is %d, but it holds %d", count, len(nodes))
	}
	return nodes
}

func (c *conversion) standardize(s source) rltools.Layer {
	c.parameter(s, "mean", 1)
	c.parameter(s, "precision", 1)
	// RLtools derives the mean and precision from the running statistics, so those are redundant.
	c.used[s.Find("running_mean/parameters")], c.used[s.Find("running_std/parameters")] = true, true
	return layers.Standardize{}
}

// squashConstants are fixed in layers.SampleAndSquash. Only a header records them.
var squashConstants = map[string]float64{"log_std_lower_bound": -20, "log_std_upper_bound": 2, "log_probability_epsilon": 1e-6}

func (c *conversion) sampleAndSquash(s source) rltools.Layer {
	for _, name := range slices.Sorted(maps.Keys(squashConstants)) {
		text, recorded := s.Attributes[name]
		if value, err := strconv.ParseFloat(text, 64); recorded && (err != nil || value != squashConstants[name]) {
			c.fail(s.Node, "its %s is %.20s, but SampleAndSquash has %v and would sample differently; "+
				"to accept that, set it to %[3]v in the file, which leaves evaluation as it is", strings.ToUpper(name), text, squashConstants[name])
		}
	}
	return layers.SampleAndSquash{}
}

// usualStd is the default of TD3Sampling's Std, here and in RLtools.
const usualStd = 0.1

func (c *conversion) td3Sampling(s source) rltools.Layer {
	text, recorded := s.Attributes["std"]
	std, err := strconv.ParseFloat(text, 64)
	if !recorded || std == usualStd {
		return layers.TD3Sampling{}
	}
	if err != nil || !(std > 0) {
		c.fail(s.Node, "its STD is %.20s, but TD3Sampling needs a positive one; set one in the file, which leaves evaluation as it is", text)
	}
	return layers.TD3Sampling{Std: std}
}

// untyped reads an empty or absent group as td3_sampling, the only layer that saves nothing. An
// absent group could also be a layer that was lost, so it needs an example to confirm it.
func (c *conversion) untyped(s source) rltools.Layer {
	empty := s.Attributes != nil && (len(s.Attributes) == 0 || s.Attributes["std"] != "")
	switch {
	case s.Children != nil || !s.Tensor.IsZero() || s.Err != nil:
		c.fail(s.Node, "it has no type, and its contents (%.200s) are not a known layer's", strings.Join(s.Names(), ", "))
	case c.example == nil && !empty:
		c.fail(s.Node, "a layer is missing, and no example shows that it is a td3_sampling, which leaves no entry")
	}
	return c.td3Sampling(s)
}
