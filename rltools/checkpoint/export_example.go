package checkpoint

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"

	"hyperdrone/internal/graph"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/raw"
	"hyperdrone/rltools/checkpoint/internal/tree"
)

// PX4 reads an example of exactly two rows and at least five steps.
const (
	exampleBatch = 2
	fewestSteps  = 5
	usualSteps   = 16
	// A model that needs more multiplications for the usual steps gets fewer.
	exampleWork = 1 << 28
)

func exampleSteps(g *graph.Graph) int {
	step := exampleBatch * rowWork(g)
	steps := min(usualSteps, max(fewestSteps, exampleWork/step))
	// Loading must be able to check the example, once for each guess at the unrecorded settings.
	// This shortens it only for models of over 400 million multiplications, which no flight
	// controller runs.
	return int(max(1, min(steps, maxExampleWork/4/step)))
}

var errNotFinite = errors.New("its output for standard normal inputs is not finite, so no example can check it")

// addExample evaluates the model on seeded random inputs, and stores both under RLtools' older and newer names.
func (e *export) addExample(n *tree.Node, g *graph.Graph) error {
	random := rand.New(rand.NewPCG(1, 2))
	classes := make([]int, len(g.Widths)) // for each value, how many indices an Embedding after it takes
	for _, node := range slices.Backward(g.Nodes) {
		count := classes[node.Output.ID]
		if gather, ok := node.Op.(graph.Gather); ok {
			count = gather.Classes
		}
		for _, in := range node.Inputs {
			classes[in.ID] = count
		}
	}
	var inputs []rltools.Tensor
	for i, in := range g.Inputs {
		values := memory.Aligned[float64](e.steps * exampleBatch * in.Width())
		for j := range values {
			if values[j] = float64(float32(random.NormFloat64())); classes[i] > 0 {
				values[j] = float64(random.IntN(classes[i]))
			}
		}
		inputs = append(inputs, rltools.NewTensor(values, e.exampleShape(in.Shape)...))
		n.Add("inputs").Add(strconv.Itoa(i)).Tensor = raw.Convert(inputs[i], e.DType)
	}
	y, err := e.evaluate(inputs, e.exampleShape(g.Output.Shape))
	if err != nil {
		return err
	}
	if y = raw.Convert(y, e.DType); !raw.Finite(y) {
		return errNotFinite
	}
	n.Add("outputs").Add("0").Tensor = y
	if len(inputs) == 1 {
		n.Add("input").Tensor, n.Add("output").Tensor = n.Find("inputs/0").Tensor, y
	}
	return nil
}

func (e *export) exampleShape(shape []int) []int {
	return slices.Concat([]int{e.steps, exampleBatch}, shape)
}
