package accuracy

import (
	"slices"

	"hyperdrone/internal/engine"
	"hyperdrone/internal/graph"
)

// moves shift the inputs' centres and scale their spreads, both in spreads. They match the ranges that the self-test tries.
var moves = []place{unit, {0.5, 0.125}, {0, 0.0625}, {0.125, 0.03125}, {-0.5, 0.125}, {4, 1}, {64, 16}, {1024, 256}}

// HasDomain reports whether a graph has a logarithm, a root or the like.
func HasDomain(g *graph.Graph) bool {
	return slices.ContainsFunc(g.Nodes, func(node graph.Node) bool { _, ok := node.Op.(graph.Math); return ok })
}

// IntoDomain moves the usual inputs until a float64 model's functions are defined for a good part of them.
// If no move helps, they are unchanged.
func IntoDomain(m *engine.Model, usual []Usual) ([]Usual, error) {
	g := m.Graph()
	steps, _ := affordable(g)
	steps = min(steps, 64)
	for _, move := range moves {
		var moved []Usual
		for n, u := range usual {
			moved = append(moved, newUsual(g.Inputs[n], u.Classes, func(i int) place {
				p := u.at(i)
				return place{p.centre + move.centre*p.spread, move.spread * p.spread}.or(p)
			}))
		}
		outside, seen := map[int]bool{}, make([]int, len(g.Nodes))
		err := m.Trace(func(n int, _ [][]float64, out []float64) {
			if _, ok := g.Nodes[n].Op.(graph.Math); ok {
				for i, y := range out {
					if !finite(y) {
						outside[(seen[n]+i)/g.Nodes[n].Output.Width()], out[i] = true, 0 // NaN would stay in a state
					}
				}
				seen[n] += len(out)
			}
		}, generate(g, moved, 1, steps, 1).inputs...)
		if err != nil {
			return nil, err
		}
		if 4*len(outside) <= 3*steps {
			return moved, nil
		}
	}
	return usual, nil
}
