package model

import (
	"hyperdrone/internal/graph"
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

func (internals) FromGraph(g *graph.Graph, config any) (any, error) {
	m := &Model{config: config.(Config), rank: modelsBuilt.Add(1)}
	if err := m.allocate(g); err != nil {
		return nil, err
	}
	return m, m.adopt(g)
}

func (internals) Trace(model any, visit store.Visitor, x ...rltools.Tensor) error {
	return model.(*Model).trace(visit, x)
}
