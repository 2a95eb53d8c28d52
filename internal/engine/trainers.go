package engine

import (
	"cmp"
	"slices"
	"sync/atomic"

	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// trainer is the model's record of an optimizer. The trainers decide whether a batch norm is
// frozen. A new one replaces those that have already stepped, and works alongside those that have
// not.
type trainer struct {
	// chosen says which of the graph's parameters the optimizer's selector matches, constants included.
	chosen  []bool
	stepped bool
	dropped atomic.Bool
}

// addTrainer adds t to the model's trainers. Only a new one replaces those that have stepped.
func (m *Model) addTrainer(t *trainer, isNew bool) {
	if !slices.Contains(m.trainers, t) {
		m.trainers = append(slices.DeleteFunc(slices.Clone(m.trainers), func(old *trainer) bool {
			return isNew && old.stepped || old.unused()
		}), t)
	}
}

func (t *trainer) unused() bool { return t.dropped.Load() && !t.stepped }

// covers reports whether t chooses any of a node's parameters.
func (m *Model) covers(t *trainer, node *graph.Node) bool {
	for i := range node.Parameters {
		index, _ := slices.BinarySearchFunc(m.graph.Parameters, node.Parameters[i].Offset, func(p graph.Parameter, offset int) int {
			return cmp.Compare(p.Offset, offset)
		})
		if t.chosen[index] {
			return true
		}
	}
	return false
}

// frozen reports whether a node with batch norm must use its running statistics without updating
// them: its description says so, or the model has optimizers and they all leave the whole node out.
func (m *Model) frozen(node *graph.Node) (frozen bool) {
	if node.Parameters[len(node.Parameters)-1].Frozen {
		return true
	}
	for _, t := range m.trainers {
		if !t.unused() {
			if frozen = !m.covers(t, node); !frozen {
				break
			}
		}
	}
	return frozen
}

// checkTrainers refuses a pass if one optimizer trains a batch norm and another freezes it. Optimizers that train
// the same parameters are alternatives, and it is not known which will step.
func (m *Model) checkTrainers(node *graph.Node) error {
	for _, a := range m.trainers {
		for _, b := range m.trainers {
			if a == b || a.unused() || b.unused() || m.frozen(node) || !m.covers(a, node) || m.covers(b, node) {
				continue
			}
			for i := range a.chosen {
				if a.chosen[i] && b.chosen[i] {
					return disagreement(node)
				}
			}
		}
	}
	return nil
}

// checkReturn refuses the step of a replaced optimizer if the passes since have frozen a batch norm that it trains.
func (m *Model) checkReturn(t *trainer) error {
	for _, n := range m.batched {
		if node := &m.graph.Nodes[n]; !node.Parameters[len(node.Parameters)-1].Frozen && m.frozen(node) && m.covers(t, node) {
			return disagreement(node)
		}
	}
	return nil
}

func disagreement(node *graph.Node) error {
	return fault.New(rltools.ErrCallOrder, "%s: one of the model's optimizers trains its batch norm and another freezes it; "+
		"make each optimizer just before you use it, or use one and change its update selector", node.Label)
}
