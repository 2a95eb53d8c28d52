package model

import (
	"slices"

	"hyperdrone/rltools"
)

func cloneMetadata(m rltools.Metadata) rltools.Metadata {
	m.Inputs, m.Outputs = slices.Clone(m.Inputs), slices.Clone(m.Outputs)
	return m
}

// Metadata returns what SetMetadata or a checkpoint gave the model.
func (m *Model) Metadata() rltools.Metadata {
	m.store.RLock()
	defer m.store.RUnlock()
	return cloneMetadata(m.store.Metadata)
}

// SetMetadata names the model's inputs and outputs, and records its control rate.
func (m *Model) SetMetadata(metadata rltools.Metadata) error {
	return m.locked("metadata", rltools.CapabilityForward, func() error {
		if err := m.store.Graph.CheckMetadata(metadata); err != nil {
			return err
		}
		m.store.Metadata = cloneMetadata(metadata)
		return nil
	})
}
