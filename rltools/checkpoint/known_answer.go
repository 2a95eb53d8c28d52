package checkpoint

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"hyperdrone/internal/graph"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/raw"
	"hyperdrone/rltools/checkpoint/internal/tree"
	"hyperdrone/rltools/cpu"
	"hyperdrone/rltools/model"
)

// tolerance limits each output's error, relative to its largest value in the example or to 1,
// whichever is larger. Rounding in real float32 files stays below 3e-6, while the wrong kind of
// tanh gives 1e-2 or more.
const tolerance = 1e-4

// An example's cost is the product of two sizes, so the file's size alone does not bound it.
const (
	maxExampleWork   = 1 << 34 // multiplications, over all variants: some seconds
	maxExampleValues = 1 << 22 // elements of one step of one layer's output, beyond the file's own
	imageGrowth      = 32      // how many times a convolution may enlarge the example's input
)

// readExample reads the example in n. It returns nil if n is nil.
func readExample(n *tree.Node) (*Example, error) {
	if n == nil {
		return nil, nil
	}
	paths := []string{"input", "output"}
	if inputs := n.Find("inputs"); inputs != nil {
		paths = nil
		for i := 0; i == 0 || inputs.Find(strconv.Itoa(i)) != nil; i++ {
			paths = append(paths, "inputs/"+strconv.Itoa(i))
		}
		paths = append(paths, "outputs/0")
	}
	if n.Find("outputs/1") != nil {
		return nil, errors.New("its example has several outputs, but a model has one")
	}
	var tensors []rltools.Tensor
	for _, path := range paths {
		t, err := tensorAt(n, path)
		if err != nil {
			return nil, err
		}
		if len(t.Shape()) == 0 || t.Len() == 0 || !raw.Finite(t) {
			return nil, fmt.Errorf("tensor %s/%s is empty, a scalar or not finite, so it cannot check the model", n.Path, path)
		}
		tensors = append(tensors, t)
	}
	return &Example{Inputs: tensors[:len(tensors)-1], Output: tensors[len(tensors)-1]}, nil
}

// as returns the example, which may be nil, in another dtype.
func (e *Example) as(dtype rltools.DType) *Example {
	if e == nil {
		return nil
	}
	result := &Example{Output: raw.Convert(e.Output, dtype)}
	for _, in := range e.Inputs {
		result.Inputs = append(result.Inputs, raw.Convert(in, dtype))
	}
	return result
}

// reachesClamp reports whether the outputs reach ±1 and go no further. e may be nil.
func (e *Example) reachesClamp() bool {
	if e == nil {
		return false
	}
	values := raw.Convert(e.Output, rltools.Float64).Float64()
	return max(slices.Max(values), -slices.Min(values)) == 1
}

// rowWork estimates the operations for one row: each output takes a bias and an activation.
func rowWork(g *graph.Graph) float64 { return g.Work(2) }

// cost returns the operations that evaluating the example takes, and whether its values fit in memory.
func (e *Example) cost(g *graph.Graph) (work float64, fits bool) {
	in := e.Inputs[0]
	rows := max(1, float64(in.Len())/float64(g.Inputs[0].Width()))
	batch := 1.0 // other models are evaluated in runs of rows
	if g.Recurrent() {
		batch = rows / float64(in.Shape()[0])
	}
	return rows * rowWork(g), batch*float64(slices.Max(g.Widths)) <= float64(maxExampleValues+imageGrowth*in.Len()+g.Size)
}

// evaluate runs float64 inputs in float64, so that the result depends neither on the processor nor
// on the caller's options.
func (c *contents) evaluate(inputs []rltools.Tensor, outputShape []int) (rltools.Tensor, error) {
	m, err := c.build(model.Config{DType: rltools.Float64, Capability: rltools.CapabilityForward, Device: cpu.NewAt(cpu.Generic)})
	if err != nil {
		return rltools.Tensor{}, err
	}
	y := memory.NewTensor(rltools.Float64, outputShape...)
	return y, m.Evaluate(y, nil, inputs...)
}

// deviation returns the largest relative error on a float64 example.
func (c *contents) deviation(example *Example) (float64, error) {
	y, err := c.evaluate(example.Inputs, example.Output.Shape())
	if errors.Is(err, rltools.ErrMemory) || errors.Is(err, rltools.ErrInternal) {
		return 0, err
	} else if err != nil {
		return 0, fmt.Errorf("its example does not fit its model: %w", blameFile(err))
	}
	if !raw.Finite(y) {
		return math.Inf(1), nil
	}
	got, want := y.Float64(), example.Output.Float64()
	scales := slices.Repeat([]float64{1}, last(y.Shape(), 1)[0])
	for i, value := range want {
		scales[i%len(scales)] = max(scales[i%len(scales)], math.Abs(value))
	}
	worst := 0.0
	for i, value := range want {
		worst = max(worst, math.Abs(got[i]-value)/scales[i%len(scales)])
	}
	return worst, nil
}
