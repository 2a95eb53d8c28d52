package accuracy

import (
	"math"
	"slices"

	"hyperdrone/internal/engine"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/memory"
)

// trace returns the model's outputs, after visit has seen and perhaps changed each node's.
func (b *Bench) trace(x batch, visit engine.Visitor) ([]float64, error) {
	y := memory.Aligned[float64](x.rows() * b.graph.Output.Width())[:0]
	err := b.model.Trace(func(n int, in [][]float64, out []float64) {
		if visit(n, in, out); n == len(b.graph.Nodes)-1 {
			y = append(y, out...)
		}
	}, x.inputs...)
	return y, err
}

// expected returns the model's outputs, with NaN where it has no definite one: outside a function's domain,
// and wherever it matters which side of a near tie an ArgMax takes.
func (b *Bench) expected(x batch) ([]float64, error) {
	leaders := map[int]extent{} // by ArgMax node, of its two best scores
	want, err := b.trace(x, func(n int, in [][]float64, _ []float64) {
		b.eachChoice(n, in, func(_ int, scores []float64, best, second int) {
			leaders[n] = leaders[n].with(scores[best]).with(scores[second])
		})
	})
	other := want
	if err == nil && len(leaders) > 0 {
		other, err = b.trace(x, func(n int, in [][]float64, out []float64) {
			b.eachChoice(n, in, func(row int, scores []float64, best, second int) {
				if scores[best]-scores[second] <= b.tolerance*leaders[n].size(leaders[n]) {
					out[row] = float64(second)
				}
			})
		})
	}
	if err != nil {
		return nil, err
	}
	for i, y := range want {
		if !finite(y) || y != other[i] {
			want[i] = math.NaN()
		}
	}
	return want, nil
}

// eachChoice visits the rows of scores, if node n is an ArgMax that has a choice.
func (b *Bench) eachChoice(n int, in [][]float64, visit func(row int, scores []float64, best, second int)) {
	node := &b.graph.Nodes[n]
	classes := node.Inputs[0].Features()
	if _, chooses := node.Op.(graph.ArgMax); !chooses || classes < 2 {
		return
	}
	for row := range len(in[0]) / classes {
		scores, best, second := in[0][row*classes:][:classes], 0, 1
		for i := 1; i < classes; i++ {
			if scores[i] > scores[best] {
				best, second = i, best
			} else if scores[i] > scores[second] {
				second = i
			}
		}
		visit(row, scores, best, second)
	}
}

// without returns what the model gives if it never sees the failed steps, just as the C's state does not. Those steps get NaN.
func (b *Bench) without(t trial, failed []bool) ([]float64, error) {
	if !slices.Contains(failed, true) {
		return t.want, nil
	}
	// places holds each row's place once an episode's failed steps have gone to its end.
	places, moved := make([]int, t.rows()), newBatch(b.graph, t.steps, t.episodes)
	for episode := range t.episodes {
		next := episode
		for _, last := range []bool{false, true} {
			for row := episode; row < len(places); row += t.episodes {
				if failed[row] == last {
					places[row], next = next, next+t.episodes
				}
			}
		}
	}
	for n, in := range b.graph.Inputs {
		for row, place := range places {
			copy(moved.inputs[n].Float64()[place*in.Width():], t.inputs[n].Float64()[row*in.Width():][:in.Width()])
		}
	}
	y, err := b.expected(moved)
	if err != nil {
		return nil, err
	}
	want, width := slices.Repeat([]float64{math.NaN()}, len(y)), b.graph.Output.Width()
	for row, place := range places {
		if !failed[row] {
			copy(want[row*width:], y[place*width:][:width])
		}
	}
	return want, nil
}

// defined reports whether the model has all of a row's outputs.
func defined(row []float64) bool { return !slices.ContainsFunc(row, math.IsNaN) }
