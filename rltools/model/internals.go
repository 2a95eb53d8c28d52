package model

import (
	"hyperdrone/internal/store"
	"hyperdrone/rltools"
)

func init() { store.Models = internals{} }

// internals implements store.Models.
type internals struct{}

func (internals) Of(model any) *store.Store {
	if m := model.(*Model); m.built() == nil {
		return &m.store
	}
	return nil
}

func (internals) NewBlank(layer rltools.Layer, inputShapes [][]int, config any) (any, error) {
	return build(layer, inputShapes, config.(Config), false)
}

func (internals) Trace(model any, visit store.Visitor, x ...rltools.Tensor) error {
	return model.(*Model).trace(visit, x)
}
