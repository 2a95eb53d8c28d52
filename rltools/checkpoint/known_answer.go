package checkpoint

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/raw"
	"hyperdrone/rltools/checkpoint/internal/tree"
	"hyperdrone/rltools/cpu"
	"hyperdrone/rltools/internal/graph"
	"hyperdrone/rltools/internal/store"
	"hyperdrone/rltools/model"
)

// tolerance bounds each output's error, relative to its largest value in the example or to 1.
// Rounding in real float32 files stays below 3e-6, while the other kind of tanh gives 1e-2 or more.
const tolerance = 1e-4

// An example's cost is the product of two sizes, so the file's size alone does not bound it.
const (
	maxExampleWork   = 1 << 34 // multiplications, over all variants: some seconds
	maxExampleValues = 1 << 22 // elements of one step of one layer's output, beyond the file's own
)

// maxMixedGRUs is the most GRUs for which every combination of fast-tanh flags is tried.
const maxMixedGRUs = 4

// readExample returns nil if n is.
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

// settle returns the conversion whose GRUs have the kind of tanh that reproduces the example.
// plain is the one with ordinary tanh throughout, and g its graph.
func settle(actor *tree.Node, plain *conversion, g *graph.Graph) (*conversion, error) {
	variants := []int64{0, -1}
	if plain.grus <= maxMixedGRUs {
		variants = make([]int64, 1<<plain.grus)
		for i := range variants {
			variants[i] = int64(i)
		}
	}
	example := plain.example.as(rltools.Float64)
	if err := affordable(example, g, len(variants), plain.grus > 0); err != nil {
		return nil, err
	}
	deviations := make([]float64, len(variants))
	for i, variant := range variants {
		var err error
		if deviations[i], err = convert(actor, example, variant).deviation(example); err != nil {
			return nil, err
		}
	}
	best := slices.Min(deviations)
	if best > tolerance {
		return nil, fmt.Errorf("the model does not reproduce the file's own example: it is off by %.2g, and %g is allowed; "+
			"the file is damaged or uses a setting that it does not record", best, tolerance)
	}
	// Variants that differ by no more than float32's rounding are tied.
	var tied []int64
	for i, variant := range variants {
		if deviations[i] <= min(tolerance, 2*best+1e-7) {
			tied = append(tied, variant)
		}
	}
	chosen := convert(actor, plain.example, tied[0])
	if len(tied) > 1 {
		chosen.note("the file's example cannot tell whether a GRU uses fast tanh; ordinary tanh was assumed for it")
	}
	return chosen, nil
}

func affordable(example *Example, g *graph.Graph, variants int, recurrent bool) error {
	in := example.Inputs[0]
	rows := float64(in.Len()) / float64(g.Inputs[0].Width())
	batch := 1.0 // other models are evaluated in runs of rows
	if recurrent {
		batch = rows / float64(in.Shape()[0])
	}
	if rows*float64(g.Size)*float64(variants) > maxExampleWork ||
		batch*float64(slices.Max(g.Widths)) > float64(maxExampleValues+in.Len()+g.Size) {
		return fmt.Errorf("its example of shape %s is too large to check on this model", graph.Format(in.Shape()))
	}
	return nil
}

// deviation evaluates a float64 example, in float64, so that whether a file is accepted depends
// neither on the processor nor on the caller's options.
func (c *contents) deviation(example *Example) (float64, error) {
	m, err := c.build(model.Config{DType: rltools.Float64, Capability: rltools.Forward, Device: cpu.NewAt(cpu.Generic)})
	if err != nil {
		return 0, err
	}
	y := store.NewTensor(rltools.Float64, example.Output.Shape()...)
	if err := m.Evaluate(y, nil, example.Inputs...); errors.Is(err, rltools.ErrShape) {
		return 0, fmt.Errorf("its example does not fit its model: %w", blameFile(err))
	} else if err != nil {
		return 0, err
	}
	if !raw.Finite(y) {
		return math.Inf(1), nil
	}
	got, want := y.Float64(), example.Output.Float64()
	scales := slices.Repeat([]float64{1}, graph.Count(m.OutputShape()))
	for i, value := range want {
		scales[i%len(scales)] = max(scales[i%len(scales)], math.Abs(value))
	}
	worst := 0.0
	for i, value := range want {
		worst = max(worst, math.Abs(got[i]-value)/scales[i%len(scales)])
	}
	return worst, nil
}
