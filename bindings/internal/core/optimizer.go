package core

import (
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

// decodeOptions fills options, whose common part is common, from JSON with the Go field names.
func decodeOptions(settings, chosen string, options any, common *optim.Options) error {
	var s selection
	if err := decode(chosen, &s); err != nil {
		return err
	}
	common.Update, common.Decay = named(s.Update), named(s.Decay)
	return decode(settings, options)
}

// NewOptimizer makes an optimizer of the kind "adam" or "sgd" for a model.
func NewOptimizer(handle int64, kind, settings, chosen string) (int64, error) {
	return with(handle, func(m *model.Model) (int64, error) {
		if kind == "sgd" {
			var options optim.SGDOptions
			if err := decodeOptions(settings, chosen, &options, &options.Options); err != nil {
				return 0, err
			}
			return holdFor(handle)(optim.NewSGD(m, options))
		}
		var options optim.AdamOptions
		if err := decodeOptions(settings, chosen, &options, &options.Options); err != nil {
			return 0, err
		}
		return holdFor(handle)(optim.NewAdam(m, options))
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
