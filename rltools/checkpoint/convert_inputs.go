package checkpoint

import (
	"slices"
	"strconv"
	"strings"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/raw"
	"hyperdrone/rltools/checkpoint/internal/tree"
)

// input is what the layers reveal about one of a model's inputs.
type input struct {
	// rank leaves out batch and time. It is 0 if any rank fits, and 1 is then used.
	rank int
	// axes are the input's last axes, as far as they are known. They may include batch and time.
	axes []int
}

// kernelRank marks a dynamic convolution's kernels, whose rank is found by comparing their example
// with the image's.
const kernelRank = -1

// inputsOf returns at least one input. n may be nil.
func inputsOf(n *tree.Node) []input {
	inputs := []input{{}}
	switch kindOf(n) {
	case "sequential":
		inputs = inputsOf(n.Find("layers/0"))
		for i := 1; inputs[0].rank == 0 && len(inputs) == 1 && n.Find("layers/"+strconv.Itoa(i)) != nil; i++ {
			inputs[0].rank = inputsOf(n.Find("layers/" + strconv.Itoa(i)))[0].rank
		}
	case "parallel":
		return branchInputs(n)
	case "dynamic_conv2d":
		return []input{{rank: 3}, {rank: kernelRank}}
	case "dense":
		inputs[0].axes = lastAxis(n.Find("weights/parameters"))
	case "mlp":
		inputs[0].axes = lastAxis(n.Find("input_layer/weights/parameters"))
	case "standardize":
		inputs[0].axes = lastAxis(n.Find("mean/parameters"))
	case "gru":
		inputs[0] = input{1, lastAxis(n.Find("weights_input/parameters"))}
	case "embedding":
		inputs[0] = input{1, []int{1}}
	case "multi_agent_wrapper":
		inputs[0].rank = 1
	case "unflatten":
		inputs[0].rank = 1
		if image := sizes(n.Attributes["height"], n.Attributes["width"], n.Attributes["channels"]); image != nil {
			count, _ := graph.CountWithin(image, graph.MaxElements)
			inputs[0].axes = []int{count}
		}
	case "conv2d", "resnet_block", "max_pool2d", "avg_pool2d", "flatten":
		inputs[0].rank = 3
	}
	if n != nil && len(inputs) == 1 {
		if declared := sizes(strings.Split(n.Attributes["input_shape"], ",")...); declared != nil {
			inputs[0].axes = declared
		}
	}
	return inputs
}

func branchInputs(n *tree.Node) []input {
	var inputs []input
	for _, branch := range branchesOf(n) {
		own := inputsOf(branch)
		if own[0].axes == nil && own[0].rank <= 1 {
			own[0].axes = sizes(n.Attributes["input_dim"+branch.Path[strings.LastIndex(branch.Path, "_"):]])
		}
		inputs = append(inputs, own...)
	}
	if inputs == nil {
		return []input{{}}
	}
	return inputs
}

func lastAxis(n *tree.Node) []int {
	if n == nil || len(n.Tensor.Shape()) == 0 {
		return nil
	}
	return last(n.Tensor.Shape(), 1)
}

// last returns the last count axes, or nil if shape has fewer.
func last(shape []int, count int) []int {
	if count < 1 || len(shape) < count {
		return nil
	}
	return shape[len(shape)-count:]
}

// sizes parses integers. It returns nil if any text is not one.
func sizes(texts ...string) []int {
	var values []int
	for _, text := range texts {
		value, err := strconv.Atoi(strings.TrimSpace(text))
		if err != nil {
			return nil
		}
		values = append(values, value)
	}
	return values
}

// inputShapes returns the shapes of the inputs, or nil if the file does not give them all. It also
// returns the example, with one tensor for each input.
func inputShapes(actor *tree.Node, example *Example) ([][]int, *Example) {
	inputs := inputsOf(actor)
	shapes := make([][]int, len(inputs))
	for i, in := range inputs {
		rank := max(in.rank, 1)
		if shapes[i] = last(in.axes, rank); shapes[i] == nil && example != nil && len(example.Inputs) == len(inputs) {
			if in.rank == kernelRank && i > 0 {
				rank = len(example.Inputs[i].Shape()) - len(example.Inputs[i-1].Shape()) + 3
			}
			shapes[i] = last(example.Inputs[i].Shape(), rank)
		}
		if shapes[i] == nil {
			return nil, example
		}
	}
	return shapes, example.separated(shapes)
}

// separated splits an example whose single tensor holds several inputs side by side. e may be nil.
func (e *Example) separated(shapes [][]int) *Example {
	if e == nil || len(e.Inputs) != 1 || len(shapes) == 1 {
		return e
	}
	joined, total := e.Inputs[0], 0
	for _, shape := range shapes {
		width, ok := graph.CountWithin(shape, graph.MaxElements)
		if total += width; !ok || width == 0 {
			return e
		}
	}
	leading := joined.Shape()[:len(joined.Shape())-1]
	if total != joined.Shape()[len(leading)] {
		return e
	}
	result, start := &Example{Output: e.Output}, 0
	values := raw.Convert(joined, rltools.Float64).Float64()
	for _, shape := range shapes {
		var part []float64
		for row := range slices.Chunk(values, total) {
			part = append(part, row[start:][:graph.Count(shape)]...)
		}
		result.Inputs = append(result.Inputs, rltools.NewTensor(part, slices.Concat(leading, shape)...))
		start += graph.Count(shape)
	}
	return result
}
