package core

import (
	"hyperdrone/rltools/model"
	"hyperdrone/rltools/optim"
)

// NewAdam makes an optimizer for a model.
func NewAdam(handle int64, request string) (int64, error) {
	return with(handle, func(m *model.Model) (int64, error) {
		var options optim.AdamOptions
		if err := decode(request, &options); err != nil {
			return 0, err
		}
		return hold(optim.NewAdam(m, options))
	})
}

// SetLR changes an optimizer's learning rate.
func SetLR(handle int64, lr float64) (bool, error) {
	return with(handle, func(a *optim.Adam) (bool, error) { return true, a.SetLR(lr) })
}
