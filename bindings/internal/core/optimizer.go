package core

import (
	"cmp"

	"hyperdrone/internal/engine"
	"hyperdrone/rltools/model"
	"hyperdrone/rltools/optim"
)

// NewOptimizer makes an optimizer of the kind "adam" or "sgd" for a model. The settings have the
// names of the options' fields.
func NewOptimizer(into, handle int64, kind, settings, chosen string) (bool, error) {
	return with(handle, func(m *model.Model) (bool, error) {
		update, decay, err := selectors(m, chosen)
		if err != nil {
			return false, err
		}
		adam, sgd := optim.AdamOptions{Update: update, Decay: decay}, optim.SGDOptions{Update: update, Decay: decay}
		if err := cmp.Or(decode(settings, &adam), decode(settings, &sgd)); err != nil {
			return false, err
		}
		var o *optim.Optimizer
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
		update, _, err := selectors((*model.Model)((*engine.Optimizer)(o).Model()), chosen)
		if err != nil {
			return false, err
		}
		return true, o.SetUpdate(update)
	})
}

// LR returns an optimizer's learning rate.
func LR(handle int64) (float64, error) {
	return with(handle, func(o *optim.Optimizer) (float64, error) { return o.LR(), nil })
}

// SetLR changes an optimizer's learning rate.
func SetLR(handle int64, lr float64) (bool, error) {
	return with(handle, func(o *optim.Optimizer) (bool, error) { return true, o.SetLR(lr) })
}

// ResetOptimizer clears an optimizer's moments.
func ResetOptimizer(handle int64) (bool, error) {
	return with(handle, func(o *optim.Optimizer) (bool, error) { return true, o.Reset() })
}

// StateSettings tells a new optimizer which settings the user gave explicitly. names is a JSON list.
func StateSettings(handle int64, names string) (bool, error) {
	return with(handle, func(o *optim.Optimizer) (bool, error) {
		var list []string
		err := decode(names, &list)
		(*engine.Optimizer)(o).State(list...)
		return true, err
	})
}

// Choices returns everything that the user chose for an optimizer, except its learning rate.
func Choices(handle int64) (string, error) {
	return with(handle, func(o *optim.Optimizer) (string, error) {
		record, err := (*engine.Optimizer)(o).Snapshot(false)
		stated := map[string]any{}
		for _, name := range record.Stated {
			if stated[name] = record.Settings[name]; name == "decay" {
				stated[name] = record.Undecayed
			}
		}
		text, _ := encode(map[string]any{"kind": record.Kind, "stated": stated, "frozen": record.Frozen})
		return text, err
	})
}
