package optim

import (
	"slices"

	"hyperdrone/internal/inherit"
	"hyperdrone/internal/store"
	"hyperdrone/rltools/model"
)

func init() {
	inherit.Optimizer = func(old, m any) any { return inheritOptimizer(old.(*Optimizer), m.(*model.Model)) }
}

func inheritOptimizer(old *Optimizer, m *model.Model) *Optimizer {
	o := &Optimizer{state: old.state, model: m, rule: newRule(old.state.Kind), id: old.id, chosen: old.chosen}
	o.state.Model, o.state.Moments = store.Models.Of(m), slices.Clone(old.state.Moments)
	return o
}
