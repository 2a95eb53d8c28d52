package checkpoint

import (
	"slices"

	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/tree"
	"hyperdrone/rltools/layers"
)

// converters holds one function for each of RLtools' layer types. Shapes are checked later,
// against the built graph.
var converters map[string]func(*conversion, source) converted

// A plain initialiser would be a cycle, since containers look their layers up here.
func init() {
	converters = map[string]func(*conversion, source) converted{
		"sequential":        (*conversion).sequential,
		"dense":             (*conversion).dense,
		"gru":               (*conversion).gru,
		"mlp":               (*conversion).mlp,
		"standardize":       (*conversion).standardize,
		"sample_and_squash": (*conversion).sampleAndSquash,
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

func (c *conversion) sequential(s source) converted {
	var chain layers.Sequential
	var features int
	for i, n := range c.numbered(s.Find("layers"), "") {
		inner := c.anyLayer(s.inner(n, i))
		if chain = append(chain, inner.layer); i == 0 {
			features = inner.features
		}
	}
	if chain == nil {
		c.fail(s.Node, "it has no layers")
	}
	return converted{chain, features}
}

func (c *conversion) dense(s source) converted {
	name := s.Attributes["activation_function"]
	activation, ok := activations[name]
	if !ok {
		c.fail(s.Node, "activation_function %.40q is not supported", name)
	}
	weights := c.parameter(s, "weights", 2)
	c.parameter(s, "biases", 1)
	return converted{layers.Dense{Units: weights[0], Activation: activation}, weights[1]}
}

func (c *conversion) gru(s source) converted {
	input, hidden := c.parameter(s, "weights_input", 2), c.parameter(s, "weights_hidden", 2)
	c.parameter(s, "biases_input", 1)
	c.parameter(s, "biases_hidden", 1)
	c.parameter(s, "initial_hidden_state", 1)
	fast := c.fastTanh>>c.grus&1 == 1
	c.grus++
	return converted{layers.GRU{Units: hidden[1], FastTanh: fast}, input[1]}
}

func (c *conversion) mlp(s source) converted {
	nodes := c.mlpLayers(s.Node)
	var chain layers.Sequential
	var mlp layers.MLP
	var features int
	uniform := true
	for i, n := range nodes {
		if kind := n.Attributes["type"]; kind != "" && kind != "dense" { // older files leave it out
			c.fail(n, "layer type %.40q is not supported in an mlp", kind)
			continue
		}
		inner := c.dense(s.inner(n, i))
		dense := inner.layer.(layers.Dense)
		if chain = append(chain, dense); i == 0 {
			features, mlp.Activation = inner.features, dense.Activation
		}
		if i < len(nodes)-1 {
			mlp.Hidden, uniform = append(mlp.Hidden, dense.Units), uniform && dense.Activation == mlp.Activation
		} else {
			mlp.Units, mlp.OutputActivation = dense.Units, dense.Activation
		}
	}
	if !uniform {
		return converted{chain, features}
	}
	return converted{mlp, features}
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
	case err != nil:
		c.fail(n, "%v", err)
	case count != len(nodes):
		c.fail(n, "num_layers is %d, but it holds %d", count, len(nodes))
	}
	return nodes
}

func (c *conversion) standardize(s source) converted {
	mean := c.parameter(s, "mean", 1)
	c.parameter(s, "precision", 1)
	return converted{layers.Standardize{}, mean[0]}
}

func (*conversion) sampleAndSquash(source) converted {
	return converted{layer: layers.SampleAndSquash{}}
}
