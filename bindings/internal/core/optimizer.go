package core

import (
	"cmp"

	"hyperdrone/rltools"
	"hyperdrone/rltools/model"
	"hyperdrone/rltools/optim"
)

// selection holds the names that Python's selectors chose.
type selection struct{ Update, Decay map[string]bool }

func named(names map[string]bool) rltools.Selector {
	if names == nil {
		return nil
	}
	return func(p rltools.Parameter) bool { return names[p.Name] }
}

// NewOptimizer makes an optimizer of the kind "adam" or "sgd" for a model. The settings have the
// names of the options' fields.
func NewOptimizer(into, handle int64, kind, settings, chosen string) (bool, error) {
	return with(handle, func(m *model.Model) (bool, error) {
		var s selection
		if err := decode(chosen, &s); err != nil {
			return false, err
		}
		adam := optim.AdamOptions{Update: named(s.Update), Decay: named(s.Decay)}
		sgd := optim.SGDOptions{Update: adam.Update, Decay: adam.Decay}
		if err := cmp.Or(decode(settings, &adam), decode(settings, &sgd)); err != nil {
			return false, err
		}
		var o *optim.Optimizer
		var err error
		if kind == "sgd" {
			o, err = optim.NewSGD(m, sgd)
		} else {
			o, err = optim.NewAdam(m, adam)
		}
		if err == nil {
			err = o.SetLR(adam.LR) // in the options, 0 means "left out"
		}
		return hold(into, handle)(o, err)
	})
}

// SetUpdate changes which parameters an optimizer updates.
func SetUpdate(handle int64, chosen string) (bool, error) {
	return with(handle, func(o *optim.Optimizer) (bool, error) {
		var s selection
		if err := decode(chosen, &s); err != nil {
			return false, err
		}
		return true, o.SetUpdate(named(s.Update))
	})
}

// LR returns an optimizer's learning rate.
func LR(handle int64) (float64, error) {
	return with(handle, func(o *optim.Optimizer) (float64, error) { return o.LR(), nil })
}

// SetLR changes it.
func SetLR(handle int64, lr float64) (bool, error) {
	return with(handle, func(o *optim.Optimizer) (bool, error) { return true, o.SetLR(lr) })
}

// ResetOptimizer clears an optimizer's moments.
func ResetOptimizer(handle int64) (bool, error) {
	return with(handle, func(o *optim.Optimizer) (bool, error) { return true, o.Reset() })
}
