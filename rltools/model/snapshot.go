package model

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/snapshot"
	"hyperdrone/rltools"
)

func init() {
	snapshot.Parameters = func(model any, into []rltools.Tensor) error {
		m := model.(*Model)
		return m.locked("state_dict", rltools.CapabilityForward, func() error {
			m.readInto(into, m.store.Values)
			return nil
		})
	}
	snapshot.Gradients = func(model any, into []rltools.Tensor) (partial bool, err error) {
		m := model.(*Model)
		err = m.locked("gradients", rltools.CapabilityGradient, func() error {
			m.readInto(into, m.store.Gradients)
			partial = m.store.PartialGradients
			return nil
		})
		return partial, err
	}
	snapshot.MarkPartial = func(model any) error {
		m := model.(*Model)
		return m.locked("gradients", rltools.CapabilityGradient, func() error {
			m.store.PartialGradients = true
			return nil
		})
	}
	snapshot.Noise = func(model any, pickled bool) (seed, copies uint64) {
		m := model.(*Model)
		if m.samplers == nil {
			return 0, 0
		}
		m.store.RLock()
		defer m.store.RUnlock()
		if pickled {
			copies = m.store.Noise.CountCopy().Copies
		}
		return m.store.Noise.Seed, copies
	}
	snapshot.Unpickled = func(model any, copies, loads uint64) {
		m := model.(*Model) // which no other thread has yet
		m.startNoise(m.store.Noise.State(), branchPickle, copies, loads)
	}
}

func (m *Model) readInto(tensors []rltools.Tensor, flat backend.Buffer) {
	for i, t := range tensors {
		m.store.ReadInto(t, flat, m.store.Graph.Parameters[i])
	}
}
