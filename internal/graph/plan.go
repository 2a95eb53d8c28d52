package graph

import (
	"slices"

	"hyperdrone/rltools"
)

// External marks a value that lives in the caller's memory rather than in a slot.
const External = -1

// Plan assigns tensors to slots, which are shared between tensors that are never alive together.
type Plan struct {
	// Widths holds each slot's elements per row.
	Widths []int
	// Slots holds each value's slot.
	Slots []int
	// Partials is set in a gradient plan. Partials[n][i] is the slot where node n writes the
	// gradient of its input i before it is added to the value's, or External if the node is the
	// first to contribute and writes there directly.
	Partials [][]int

	free []int
}

func (g *Graph) newPlan() *Plan {
	return &Plan{Slots: slices.Repeat([]int{External}, len(g.Widths))}
}

// take prefers the tightest free slot that fits, and otherwise grows the widest.
func (p *Plan) take(width int) int {
	if len(p.free) == 0 {
		p.Widths = append(p.Widths, width)
		return len(p.Widths) - 1
	}
	slices.SortFunc(p.free, func(a, b int) int { return p.Widths[a] - p.Widths[b] })
	i := slices.IndexFunc(p.free, func(slot int) bool { return p.Widths[slot] >= width })
	if i < 0 {
		i = len(p.free) - 1
	}
	slot := p.free[i]
	p.free = slices.Delete(p.free, i, i+1)
	p.Widths[slot] = max(p.Widths[slot], width)
	return slot
}

func (p *Plan) release(slot int) {
	if slot != External && !slices.Contains(p.free, slot) {
		p.free = append(p.free, slot)
	}
}

// EvaluationPlan keeps each value until its last reader. Inputs and the output are External.
func (g *Graph) EvaluationPlan() *Plan {
	lastReader := make([]int, len(g.Widths))
	for n, node := range g.Nodes {
		for _, in := range node.Inputs {
			lastReader[in.ID] = n
		}
	}
	p := g.newPlan()
	for n, node := range g.Nodes {
		if id := node.Output.ID; id != g.Output.ID {
			p.Slots[id] = p.take(g.Widths[id])
		}
		for _, in := range node.Inputs {
			if lastReader[in.ID] == n {
				p.release(p.Slots[in.ID])
			}
		}
	}
	return p
}

// TrainingPlan keeps every node's value, the output too: the caller is free to change its copy.
// Node n gets slot n.
func (g *Graph) TrainingPlan() *Plan {
	p := g.newPlan()
	for _, node := range g.Nodes {
		p.Slots[node.Output.ID] = p.take(node.Output.Width())
	}
	return p
}

// GradientPlan keeps each value's gradient from its last reader back to its producer.
// With keep, it lasts beyond that. The gradients of the inputs and of the output are External.
func (g *Graph) GradientPlan(keep bool) *Plan {
	p := g.newPlan()
	p.Partials = make([][]int, len(g.Nodes))
	started := make([]bool, len(g.Widths))
	for n, node := range slices.Backward(g.Nodes) {
		spent := p.Slots[node.Output.ID]
		for i, in := range node.Inputs {
			take := func() (slot int) {
				if i > 0 || keep || spent == External || !node.overwritesGradient() {
					return p.take(in.Width())
				}
				slot, spent = spent, External
				return slot
			}
			partial := External
			if started[in.ID] {
				partial = take()
			} else if in.ID >= len(g.Inputs) {
				p.Slots[in.ID] = take()
			}
			started[in.ID] = true
			p.Partials[n] = append(p.Partials[n], partial)
		}
		if keep {
			continue
		}
		for _, partial := range p.Partials[n] {
			p.release(partial)
		}
		p.release(spent)
	}
	return p
}

// overwritesGradient reports whether the backward pass can write its first input's gradient over its output's.
func (n *Node) overwritesGradient() bool {
	switch op := n.Op.(type) {
	case Activate:
		return true
	case Binary:
		return op.Operator == Add
	case Conv: // The gradient first goes through the normalisation or the activation, into scratch.
		return (op.Norm != NoNorm || op.Activation != rltools.Identity) && n.Inputs[0].Width() == n.Output.Width()
	default:
		return false
	}
}
