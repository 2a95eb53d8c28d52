package optim

import (
	"slices"

	"hyperdrone/internal/inherit"
	"hyperdrone/rltools/internal/store"
	"hyperdrone/rltools/model"
)

func init() {
	inherit.Optimizer = func(old, m any) any { return inheritOptimizer(old.(*Optimizer), m.(*model.Model)) }
}

// inheritOptimizer copies the selectors with the options, but they were needed only to choose parameters.
func inheritOptimizer(old *Optimizer, m *model.Model) *Optimizer {
	o := &Optimizer{state: old.state, model: m, options: old.options, decayed: old.decayed}
	o.state.Model, o.state.Moments = store.Models.Of(m), slices.Clone(old.state.Moments)
	if rule := inherit.Open(&old.rule).Data; old.state.Kind == "sgd" {
		o.rule = new(*(*sgd)(rule))
	} else {
		o.rule = new(*(*adam)(rule))
	}
	return o
}
