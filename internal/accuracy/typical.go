package accuracy

import (
	"math"
	"slices"

	"hyperdrone/internal/graph"
)

// Feature describes one feature of a value's last axis.
type Feature struct{ Centre, Spread float64 }

// Typical returns, by value, its features when the inputs are at their centres, and how far the usual inputs
// move them. It uses none of the trials' rows.
func (b *Bench) Typical(ids []int) (map[int][]Feature, error) {
	steps, _ := affordable(b.graph)
	centres, err := b.moments(ids, generate(b.graph, b.Usual, 0, 1, 1), func(_, _ int, y float64) float64 { return y })
	if err != nil {
		return nil, err
	}
	const scale = 1 + 0x1p-20 // for a seed of its own
	deviations, err := b.moments(ids, generate(b.graph, b.Usual, scale, min(steps, 64), 1), func(id, j int, y float64) float64 {
		return math.Abs(y - centres[id][j])
	})
	if err != nil {
		return nil, err
	}
	typical := map[int][]Feature{}
	for _, id := range ids {
		for j, centre := range centres[id] {
			typical[id] = append(typical[id], Feature{single(centre), single(deviations[id][j] * math.Sqrt(math.Pi/2))})
		}
	}
	return typical, nil
}

// moments returns the mean of f for each feature of those values, over its finite elements.
func (b *Bench) moments(ids []int, x batch, f func(id, feature int, y float64) float64) (map[int][]float64, error) {
	means, counts := map[int][]float64{}, map[int][]float64{}
	observe := func(v graph.Value, rows []float64) {
		if !slices.Contains(ids, v.ID) {
			return
		}
		if means[v.ID] == nil {
			means[v.ID], counts[v.ID] = make([]float64, v.Features()), make([]float64, v.Features())
		}
		mean, count := means[v.ID], counts[v.ID]
		for i, y := range rows {
			if j := i % len(mean); finite(y) {
				count[j]++
				mean[j] += (f(v.ID, j, y) - mean[j]) / count[j]
			}
		}
	}
	for n, in := range b.graph.Inputs {
		observe(in, x.inputs[n].Float64())
	}
	_, err := b.trace(x, func(n int, _ [][]float64, out []float64) { observe(b.graph.Nodes[n].Output, out) })
	return means, err
}
