// Package optim updates a model's parameters from their gradients.
package optim

import (
	"cmp"
	"math"
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/store"
	"hyperdrone/internal/subnormal"
	"hyperdrone/rltools"
	"hyperdrone/rltools/model"
)

const defaultLR = 1e-3

// Optimizer applies one update rule to one model. Make one with NewAdam or NewSGD.
type Optimizer struct {
	state store.Optimizer
	model *model.Model
	rule  rule
	// id and chosen are those of its store.Trainer.
	id     uint64
	chosen []bool
	runs   []backend.Run
}

// rule is the arithmetic of an optimizer.
type rule interface {
	// run returns the rates of a parameter's update number steps.
	run(s *store.Settings, p *graph.Parameter, lr float64, steps int64, decays bool) backend.Run
	update(state *store.Optimizer, u backend.Update) (norm float64)
}

func init() {
	store.OptimizerOf = func(optimizer any) *store.Optimizer {
		if o := optimizer.(*Optimizer); o != nil && o.rule != nil {
			return &o.state
		}
		return nil
	}
}

func newOptimizer(m *model.Model, kind string, lr float64, update, decay rltools.Selector, settings store.Settings) (_ *Optimizer, err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	s := store.Models.Of(m)
	if s == nil {
		return nil, store.ErrNotBuilt
	}
	if s.Gradients.Empty() {
		return nil, fault.New(rltools.ErrCapability, "an optimizer needs capability %q, but the model was built with %q",
			rltools.CapabilityGradient, m.Config().Capability)
	}
	lr = cmp.Or(lr, defaultLR)
	if err := cmp.Or(store.CheckSetting("lr", lr, store.Largest), settings.Check(kind)); err != nil {
		return nil, err
	}
	_, settings.Decayed = choose(m, decay)
	o := &Optimizer{model: m, rule: newRule(kind), state: store.Optimizer{
		Model: s, DType: m.Config().DType, Kind: kind, LR: lr, Given: settings, Settings: settings,
		Steps: make([]int64, len(s.Graph.Parameters)),
	}}
	if err := o.chooseUpdated(update); err != nil {
		return nil, err
	}
	return o, o.locked(func() (err error) {
		if o.state.Moments, err = o.state.AllocateMoments(settings); err == nil {
			o.id = s.AddTrainer(o.chosen)
		}
		return err
	})
}

func newRule(kind string) rule {
	if kind == "sgd" {
		return sgd{}
	}
	return &adam{}
}

// choose returns the parameters that a selector matches, and those of them that are not constants.
func choose(m *model.Model, selector rltools.Selector) (matched, trainable []bool) {
	for _, p := range m.Parameters() {
		matches := selector == nil || selector(p)
		matched, trainable = append(matched, matches), append(trainable, matches && p.Category != rltools.CategoryConstant)
	}
	return matched, trainable
}

func (o *Optimizer) chooseUpdated(selector rltools.Selector) error {
	chosen, updated := choose(o.model, selector)
	if _, trainable := choose(o.model, nil); !slices.Contains(trainable, true) &&
		slices.ContainsFunc(o.model.Parameters(), func(p rltools.Parameter) bool { return p.Frozen }) {
		return fault.New(rltools.ErrArgument, "every parameter of the model is frozen, so there is nothing to train. "+
			"An import freezes a model that would not train as its source does, and its warning names the part to change")
	}
	if selector != nil && !slices.Contains(updated, true) {
		return fault.New(rltools.ErrArgument, "update: the selector chooses no trainable parameter")
	}
	o.chosen, o.state.Updated = chosen, updated
	return nil
}

func (o *Optimizer) locked(f func() error) (err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	if store.OptimizerOf(o) == nil {
		return fault.New(rltools.ErrArgument, "expected an optimizer made by NewAdam or NewSGD")
	}
	o.state.Model.Lock()
	defer o.state.Model.Unlock()
	return backend.Finish(o.state.Model.Device, f())
}

// SetUpdate changes the setting Update. A parameter that thaws goes on from the step where it froze.
// A selector that chooses nothing is refused, as it is most likely misspelt.
func (o *Optimizer) SetUpdate(selector rltools.Selector) error {
	return o.locked(func() error {
		err := o.chooseUpdated(selector)
		if err == nil {
			o.state.Model.SetTrainer(o.id, o.chosen, false)
		}
		return err
	})
}

// LR returns the learning rate.
func (o *Optimizer) LR() (lr float64) {
	_ = o.locked(func() error { lr = o.state.LR; return nil }) // a zero Optimizer has a rate of 0
	return lr
}

// SetLR changes the learning rate for the following steps.
func (o *Optimizer) SetLR(lr float64) error {
	if err := store.CheckSetting("lr", lr, store.Largest); err != nil {
		return err
	}
	return o.locked(func() error { o.state.LR = lr; return nil })
}

// Reset forgets the moments and the step counts, and keeps the settings.
func (o *Optimizer) Reset() error {
	return o.locked(func() error {
		for _, moment := range o.state.Moments {
			o.state.Model.Device.Fill(moment.Values.Buffer, 0)
		}
		clear(o.state.Steps)
		return nil
	})
}

// Step updates the parameters and leaves the gradients as they are.
// If a gradient is not finite, it changes nothing and returns rltools.ErrNotFinite.
func (o *Optimizer) Step() error {
	return o.locked(func() error {
		if o.state.Model.PartialGradients {
			return fault.New(rltools.ErrCallOrder, "the gradients are incomplete, as a backward pass was interrupted or failed; call zero_gradient first")
		}
		if o.planRuns(); len(o.runs) > 0 {
			if err := o.update(); err != nil {
				return err
			}
		}
		for i, updated := range o.state.Updated {
			if updated {
				o.state.Steps[i]++
			}
		}
		o.state.Model.Version++
		o.state.Model.SetTrainer(o.id, o.chosen, true)
		return nil
	})
}

func (o *Optimizer) planRuns() {
	o.runs = o.runs[:0]
	for i, updated := range o.state.Updated {
		if !updated {
			continue
		}
		p := &o.state.Model.Graph.Parameters[i]
		next := o.rule.run(&o.state.Settings, p, o.state.LR, o.state.Steps[i]+1, o.state.Settings.Decayed[i])
		if len(o.runs) > 0 {
			last := &o.runs[len(o.runs)-1]
			if next.Offset, next.Length = last.Offset, p.Offset-last.Offset; next == *last {
				last.Length += backend.Align(p.Len())
				continue
			}
		}
		next.Offset, next.Length = p.Offset, backend.Align(p.Len())
		o.runs = append(o.runs, next)
	}
}

// update applies the rule, or explains why the device refused to.
func (o *Optimizer) update() error {
	defer subnormal.Flush().Restore()
	s, settings := o.state.Model, &o.state.Settings
	u := backend.Update{
		Parameters: s.Values, Gradients: s.Gradients, Runs: o.runs, MaxNorm: math.MaxFloat64,
		ClipNorm: cmp.Or(settings.ClipNorm, math.Inf(1)), Clamp: cmp.Or(settings.ClipValue, math.Inf(1)),
	}
	if settings.ClipNorm == 0 && settings.ClipValue == 0 {
		u.MaxNorm = store.Largest
	}
	norm := o.rule.update(&o.state, u)
	if err := s.Device.Finish(); err != nil || norm <= u.MaxNorm {
		return err
	}
	if norm <= math.MaxFloat64 {
		return fault.New(rltools.ErrNotFinite, "the gradient's norm, %.3g, is too large to square; the step was not taken", norm)
	}
	var updated []graph.Parameter
	for i, p := range s.Graph.Parameters {
		if o.state.Updated[i] {
			updated = append(updated, p)
		}
	}
	return s.BlameGradient(updated, "the step was not taken")
}
