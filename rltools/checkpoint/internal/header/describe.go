package header

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"hyperdrone/rltools/checkpoint/internal/tree"
)

var (
	layerType = regexp.MustCompile(`(?:layers|nn_models)::(\w+)::\w+$`)
	constant  = regexp.MustCompile(`(LOG_STD_LOWER_BOUND|LOG_STD_UPPER_BOUND|LOG_PROBABILITY_EPSILON|STD)=([-+.\deE]+)`)
)

// positional names the numbers in a layer's CONFIG, as a tar's attributes do.
var positional = map[string][]string{
	"conv2d":         append([]string{"output_channels"}, tree.Window...),
	"max_pool2d":     tree.Window,
	"dynamic_conv2d": tree.Window,
	"unflatten":      {"height", "width", "channels"},
}

// describe gives a layer the attributes that it has in a tar, and those that only a header records.
func (n *namespace) describe(attributes map[string]string) {
	config := split(cmp.Or(n.aliases["CONFIG"], n.aliases["SPEC"]))
	switch match := layerType.FindStringSubmatch(config.name); {
	case n.children["input_layer"] != nil: // with or without a log_std
		hidden := 0
		for n.children["hidden_layer_"+strconv.Itoa(hidden)] != nil {
			hidden++
		}
		attributes["type"], attributes["num_layers"] = "mlp", strconv.Itoa(hidden+2)
		if numbers := config.numbers(); n.aliases["CONFIG"] != "" && len(numbers) == 3 {
			attributes["num_layers"] = strconv.Itoa(numbers[1])
		}
	case n.children["layer_0"] != nil:
		attributes["type"] = "sequential"
	case n.children["pipeline_a"] != nil || n.children["branch_0"] != nil:
		attributes["type"] = "parallel"
	case match != nil:
		attributes["type"] = match[1]
	default:
		attributes["type"] = "undeclared" // no type at all would mean td3_sampling
	}
	numbers := config.numbers()
	for i, name := range positional[attributes["type"]] {
		if i < len(numbers) {
			attributes[name] = strconv.Itoa(numbers[i])
		}
	}
	for name, marker := range map[string]string{"activation_function": "ActivationFunction::", "normalization": "Normalization::"} {
		if value, ok := config.after(marker); ok {
			attributes[name] = value
		}
	}
	for _, argument := range config.arguments {
		if attributes["type"] == "gru" && (argument == "true" || argument == "false") {
			attributes["fast_tanh"] = argument
			break
		}
	}
	for _, match := range constant.FindAllStringSubmatch(n.aliases["PARAMETERS"], -1) {
		attributes[strings.ToLower(match[1])] = match[2]
	}
	if shape := split(n.aliases["INPUT_SHAPE"]).arguments; len(shape) > 1 {
		attributes["input_shape"], attributes["input_channels"] = strings.Join(shape[1:], ","), shape[len(shape)-1]
	}
}
