package selftest

import (
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/csyntax"
	"hyperdrone/rltools/esp32/internal/emit"
)

// indexLimits says, for each element of each value, that the self-test must make it a whole number
// below that limit for the embeddings to get valid indices. 0, or no list, leaves it free.
type indexLimits [][]int

// IndexLimits returns those limits, indexed by value.
func IndexLimits(g *graph.Graph) [][]int {
	limits := make(indexLimits, len(g.Widths))
	for _, node := range slices.Backward(g.Nodes) {
		if op, ok := node.Op.(graph.Gather); ok {
			limits.lowerAll(node.Inputs, op.Classes)
		}
		for i, limit := range limits[node.Output.ID] {
			if limit > 0 && !limits.passBack(node, i, limit) {
				limits.lowerAll(node.Inputs, 1) // the other layers without parameters mostly turn zeros into zeros
				break
			}
		}
	}
	return limits
}

// passBack limits the inputs that element i of a node's output comes from, if it can tell which.
func (l indexLimits) passBack(node graph.Node, i, limit int) bool {
	x := node.Inputs[0]
	keepsIndices := func(f rltools.Activation) bool { return f == rltools.Identity || f == rltools.ReLU }
	switch op := node.Op.(type) {
	case graph.Reshape:
		l.lower(x, i, limit)
	case graph.Activate:
		l.lower(x, i, limit)
		return keepsIndices(op.Function)
	case graph.Binary:
		if op.Operator != graph.Add {
			return false
		}
		l.lower(x, i, (limit+1)/2)
		l.lower(node.Inputs[1], i, (limit+1)/2)
		return keepsIndices(op.Activation)
	case graph.Slice, graph.Concatenate:
		source, element := node.Source(i)
		l.lower(source, element, limit)
	case graph.ArgMax:
		return x.Features() <= limit
	default:
		return false
	}
	return true
}

func (l indexLimits) lower(v graph.Value, i, limit int) {
	if l[v.ID] == nil {
		l[v.ID] = make([]int, v.Width())
	}
	if old := l[v.ID][i]; old == 0 || limit < old {
		l[v.ID][i] = limit
	}
}

func (l indexLimits) lowerAll(values []graph.Value, limit int) {
	for _, v := range values {
		for i := range v.Width() {
			l.lower(v, i, limit)
		}
	}
}

// shapeIndices turns the noise in x, which is an input at every step, into indices where limits asks for them.
func (t *Test) shapeIndices(in graph.Value, x []float32, limits []int) {
	for i := range x {
		if limit := limits[i%len(limits)]; limit > 0 {
			x[i] = toIndex(x[i], limit)
		}
	}
	// Rows that are all alike share a loop, so that the code does not grow with them.
	row := limits
	if n := in.Features(); slices.Equal(limits[n:], limits[:len(limits)-n]) && slices.Min(limits) != slices.Max(limits) {
		row = limits[:n]
	}
	t.shaping = append(t.shaping, func(c *csyntax.Statements, code *emit.Program) {
		c.Repeat(len(limits)/len(row), func(part func(string, int) string) {
			for start, stop := 0, 0; start < len(row); start = stop {
				for stop < len(row) && row[stop] == row[start] {
					stop++
				}
				if row[start] > 0 {
					c.Add("%s;", code.Kernels.Call("to_indices", csyntax.Plus(part(code.Memory.Values[in.ID].String(), len(row)), start), stop-start, row[start]))
				}
			}
		})
	})
}
