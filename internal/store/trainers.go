package store

import (
	"cmp"
	"slices"

	"hyperdrone/internal/graph"
)

// Trainer is an optimizer as its model sees it. The model cannot tell when one is dropped, so a new
// one replaces the others, unless they seem to be its partners. A replaced one returns with its next step.
type Trainer struct {
	ID uint64
	// Chosen says which of the graph's parameters the optimizer's selector matches, constants included.
	// It is replaced, never changed.
	Chosen  []bool
	Stepped bool
}

// AddTrainer notes a new optimizer and returns its ID. Its partners have not stepped yet, and train other parameters.
func (s *Store) AddTrainer(chosen []bool) uint64 {
	s.Trainers = slices.DeleteFunc(s.Trainers, func(t Trainer) bool {
		for i := range chosen {
			if chosen[i] && t.Chosen[i] {
				return true
			}
		}
		return t.Stepped
	})
	s.TrainersMade++
	s.SetTrainer(s.TrainersMade, chosen, false)
	return s.TrainersMade
}

// SetTrainer notes an optimizer's step or its new selector.
func (s *Store) SetTrainer(id uint64, chosen []bool, stepped bool) {
	i := slices.IndexFunc(s.Trainers, func(t Trainer) bool { return t.ID == id })
	if i < 0 {
		i, s.Trainers = len(s.Trainers), append(s.Trainers, Trainer{ID: id})
	}
	t := &s.Trainers[i]
	t.Chosen, t.Stepped = chosen, t.Stepped || stepped
}

// Frozen reports whether a graph.Batched node must leave its running statistics alone, and use them:
// its description says so, or the model has optimizers and they all leave the whole node out.
func (s *Store) Frozen(node *graph.Node) bool {
	if node.Parameters[len(node.Parameters)-1].Frozen {
		return true
	}
	for _, own := range node.Parameters {
		i, _ := slices.BinarySearchFunc(s.Graph.Parameters, own.Offset, func(p graph.Parameter, offset int) int {
			return cmp.Compare(p.Offset, offset)
		})
		if slices.ContainsFunc(s.Trainers, func(t Trainer) bool { return t.Chosen[i] }) {
			return false
		}
	}
	return len(s.Trainers) > 0
}
