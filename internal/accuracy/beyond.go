package accuracy

import (
	"math/rand/v2"
	"slices"

	"hyperdrone/rltools"
)

// mostSingled bounds the input elements that Holds makes large one at a time.
const mostSingled = 32

// Holds reports whether the error stays within limit at a scale beyond those of Measure: with all inputs that large, and
// with only one, as after a sensor's glitch. An output that hardly depends on that one stays small, which is the harder case.
func (b *Bench) Holds(run Runner, scale, limit float64) (bool, error) {
	steps, episodes := affordable(b.graph)
	batches := []batch{generate(b.graph, b.Usual, scale, steps, episodes)}
	count := max(1, min(b.graph.InputWidth(), mostSingled, steps/fewSteps))
	large := generate(b.graph, b.Usual, scale, steps/count, episodes)
	for _, element := range rand.New(rand.NewPCG(0, 0)).Perm(b.graph.InputWidth())[:count] {
		n, x := 0, generate(b.graph, b.Usual, 1, steps/count, episodes)
		for ; element >= b.graph.Widths[n]; n++ {
			element -= b.graph.Widths[n]
		}
		for i := element; i < x.inputs[n].Len(); i += b.graph.Widths[n] {
			x.inputs[n].Float64()[i] = large.inputs[n].Float64()[i]
		}
		batches = append(batches, x)
	}
	for _, x := range batches {
		further := *b
		further.trials = slices.Clip(b.trials)
		if err := further.add("", false, x); err != nil {
			return false, err
		}
		if r, err := further.measure(run, limit, further.trials[len(b.trials):]); err != nil || r.Error > limit {
			return false, err
		}
	}
	return true, nil
}

// Sample returns as many inputs as a trial has, around other usual ones.
func (b *Bench) Sample(usual []Usual) []rltools.Tensor {
	steps, episodes := affordable(b.graph)
	return generate(b.graph, usual, 1, steps, episodes).inputs
}
