package engine

import (
	"cmp"
	"math"
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/subnormal"
	"hyperdrone/rltools"
)

// Optimizer is optim.Optimizer. Its model's write lock guards it.
type Optimizer struct {
	lastingOptimizer
	model *Model
	// owned keeps the moments alive.
	owned [2]backend.Allocation
	runs  []backend.Run
	// corrections caches Adam's bias corrections for the last step count, which most parameters share.
	corrections corrections
}

type lastingOptimizer struct {
	lr       float64
	settings Settings
	// stated names the settings that the user chose, which no file may overrule.
	stated []string
	// moments are running averages in the layout of the parameters, in the order of Settings.momentNames.
	moments [2]backend.Buffer
	// These have an entry for each of the model's parameters. A frozen one's step count falls behind.
	steps            []int64
	updated, decayed []bool
	trainer          *trainer
}

const defaultLR = 1e-3

// NewOptimizer makes an optimizer. It assumes that the user chose each setting that differs from its default.
func NewOptimizer(m *Model, lr float64, settings Settings, update, decay rltools.Selector) (*Optimizer, error) {
	lr = cmp.Or(lr, defaultLR)
	if err := cmp.Or(m.allows("an optimizer", rltools.CapabilityGradient), checkSetting("lr", lr, largest), settings.check()); err != nil {
		return nil, err
	}
	o := &Optimizer{model: m}
	o.lr, o.settings, o.steps = lr, settings, make([]int64, len(m.graph.Parameters))
	for _, n := range settings.numbers() {
		if *n.value != n.usual {
			o.State(n.name)
		}
	}
	if decay != nil {
		o.State("decay")
	}
	err := o.locked(func() error {
		_, o.decayed = m.choose(decay)
		if err := o.chooseUpdated(update); err != nil {
			return err
		}
		if err := o.allocate(&settings); err != nil {
			return err
		}
		m.addTrainer(o.trainer, true)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return o, nil
}

// State records that the user chose these settings of a new optimizer, even if they equal their defaults.
func (o *Optimizer) State(names ...string) { o.stated = append(o.stated, names...) }

// Model returns the model that o trains.
func (o *Optimizer) Model() *Model { return o.model }

// Drop tells the model that the optimizer will not step again. It takes no lock.
func (o *Optimizer) Drop() { o.trainer.dropped.Store(true) }

// allocate adds the moments that settings call for.
func (o *Optimizer) allocate(settings *Settings) (err error) {
	for i := range settings.momentNames() {
		if o.moments[i].Empty() {
			if o.owned[i], err = o.model.device.Alloc(o.model.values.Len()); err != nil {
				return err
			}
			o.moments[i] = o.owned[i].Buffer
		}
	}
	return nil
}

// choose returns the parameters that a selector matches, and those of them that are not constants.
func (m *Model) choose(selector rltools.Selector) (matched, trainable []bool) {
	for _, p := range m.Parameters() {
		matches := selector == nil || selector(p)
		matched, trainable = append(matched, matches), append(trainable, matches && p.Category != rltools.CategoryConstant)
	}
	return matched, trainable
}

func (o *Optimizer) chooseUpdated(selector rltools.Selector) error {
	m := o.model
	chosen, updated := m.choose(selector)
	if _, trainable := m.choose(nil); !slices.Contains(trainable, true) &&
		slices.ContainsFunc(m.graph.Parameters, func(p graph.Parameter) bool { return p.Frozen }) {
		return fault.New(rltools.ErrArgument, "every parameter of the model is frozen, so there is nothing to train. "+
			"An import freezes a model that would not train as its source does, and its warning names the part to change")
	}
	if selector != nil && !slices.Contains(updated, true) {
		return fault.New(rltools.ErrArgument, "update: the selector chooses no trainable parameter")
	}
	old := o.trainer
	o.trainer, o.updated = &trainer{chosen: chosen, stepped: old != nil && old.stepped}, updated
	m.trainers = slices.DeleteFunc(slices.Clone(m.trainers), func(t *trainer) bool { return t == old })
	return nil
}

func (o *Optimizer) locked(f func() error) error {
	if o == nil || o.model == nil {
		return fault.New(rltools.ErrArgument, "expected an optimizer made by optim.NewAdam or optim.NewSGD")
	}
	return o.model.locked("an optimizer", rltools.CapabilityGradient, f)
}

func (o *Optimizer) SetUpdate(selector rltools.Selector) error {
	return o.locked(func() error {
		err := o.chooseUpdated(selector)
		if err == nil {
			o.model.addTrainer(o.trainer, false)
		}
		return err
	})
}

func (o *Optimizer) LR() (lr float64) {
	_ = o.locked(func() error { lr = o.lr; return nil }) // a zero Optimizer has a rate of 0
	return lr
}

func (o *Optimizer) SetLR(lr float64) error {
	if err := checkSetting("lr", lr, largest); err != nil {
		return err
	}
	return o.locked(func() error { o.lr = lr; return nil })
}

func (o *Optimizer) Reset() error {
	return o.locked(func() error {
		for i := range o.settings.momentNames() {
			o.model.device.Fill(o.moments[i], 0)
		}
		clear(o.steps)
		return nil
	})
}

func (o *Optimizer) Step() error {
	return o.locked(func() error {
		m := o.model
		if m.partial {
			return fault.New(rltools.ErrCallOrder, "the gradients are incomplete, as a backward pass was interrupted or failed; call zero_gradient first")
		}
		if err := m.checkUnrolls(); err != nil {
			return err
		}
		if err := m.checkReturn(o.trainer); err != nil {
			return err
		}
		if o.planRuns(); len(o.runs) > 0 {
			if err := o.update(); err != nil {
				return err
			}
		}
		for i, updated := range o.updated {
			if updated {
				o.steps[i]++
			}
		}
		m.version++
		o.trainer.stepped = true
		m.addTrainer(o.trainer, false)
		return nil
	})
}

// planRuns merges adjacent parameters that have the same rates.
func (o *Optimizer) planRuns() {
	o.runs = o.runs[:0]
	for i, updated := range o.updated {
		if !updated {
			continue
		}
		p, next := &o.model.graph.Parameters[i], o.rates(i)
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

type corrections struct {
	steps         int64
	first, second float64
}

// rates returns the learning rate and decay for a parameter's next update.
func (o *Optimizer) rates(i int) backend.Run {
	s, p, lr, decay := &o.settings, &o.model.graph.Parameters[i], o.lr, 0.0
	if o.decayed[i] {
		decay = s.WeightDecay
	}
	if s.SGD {
		return backend.Run{StepSize: lr, Decay: decay}
	}
	if p.Category == rltools.CategoryBiases {
		lr *= s.BiasLRFactor
	}
	keep := 1 - lr*decay
	if o.decayed[i] && p.Category != rltools.CategoryBiases {
		keep -= s.GroupDecay[p.Group] / 2
	}
	if steps := o.steps[i] + 1; steps != o.corrections.steps {
		o.corrections = corrections{steps, 1 - math.Pow(s.Beta1, float64(steps)), 1 - math.Pow(s.Beta2, float64(steps))}
	}
	return backend.Run{Keep: keep, StepSize: lr / o.corrections.first, VarianceScale: 1 / o.corrections.second}
}

// update takes the step, or explains why the device refused to.
func (o *Optimizer) update() error {
	defer subnormal.Flush().Restore()
	m, s := o.model, &o.settings
	u := backend.Update{
		Parameters: m.values, Gradients: m.gradients, Runs: o.runs, MaxNorm: math.MaxFloat64,
		ClipNorm: cmp.Or(s.ClipNorm, math.Inf(1)), Clamp: cmp.Or(s.ClipValue, math.Inf(1)),
	}
	if s.ClipNorm == 0 && s.ClipValue == 0 {
		u.MaxNorm = largest
	}
	var norm float64
	if s.SGD {
		norm = m.device.SGD(backend.SGD{Update: u, V: o.moments[0], Momentum: s.Momentum, Nesterov: s.Nesterov != 0})
	} else {
		norm = m.device.Adam(backend.Adam{
			Update: u, M: o.moments[0], V: o.moments[1], Beta1: s.Beta1, Beta2: s.Beta2, Epsilon: s.Epsilon, EpsilonSqrt: s.EpsilonSqrt,
		})
	}
	if err := m.device.Finish(); err != nil || norm <= u.MaxNorm {
		return err
	}
	if norm <= math.MaxFloat64 {
		return fault.New(rltools.ErrNotFinite, "the gradient's norm, %.3g, is too large to square; the step was not taken", norm)
	}
	var updated []graph.Parameter
	for i, p := range m.graph.Parameters {
		if o.updated[i] {
			updated = append(updated, p)
		}
	}
	return m.blameGradient(updated, "the step was not taken")
}
