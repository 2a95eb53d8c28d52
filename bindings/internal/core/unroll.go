package core

import (
	"hyperdrone/bindings/internal/bridge"
	"hyperdrone/rltools/model"
)

// NewUnroll makes an unroll of a model. state is 0 or a state's handle.
func NewUnroll(into, handle, state int64) (bool, error) {
	return with(handle, func(m *model.Model) (bool, error) {
		start, err := bridge.Get[*model.State](state)
		if err != nil && state != 0 {
			return false, err
		}
		return hold(into, handle)(m.Unroll(start))
	})
}

// UnrollSteps returns the number of an unroll's steps.
func UnrollSteps(handle int64) (int64, error) {
	return with(handle, func(u *model.Unroll) (int64, error) { return int64(u.Steps()), nil })
}

// FinishUnroll discards an unroll's remaining steps.
func FinishUnroll(handle int64) (bool, error) {
	return with(handle, func(u *model.Unroll) (bool, error) { return true, u.Finish() })
}
