package engine

import (
	"maps"
	"slices"

	"hyperdrone/rltools"
)

func cloneMetadata(m rltools.Metadata) rltools.Metadata {
	m.Inputs, m.Outputs, m.LogStd = slices.Clone(m.Inputs), slices.Clone(m.Outputs), slices.Clone(m.LogStd)
	m.Notes = maps.Clone(m.Notes)
	return m
}

func (m *Model) Metadata() rltools.Metadata {
	m.mutex.RLock()
	defer m.mutex.RUnlock()
	return cloneMetadata(m.record.Metadata)
}

func (m *Model) SetMetadata(metadata rltools.Metadata) error {
	return m.locked("metadata", rltools.CapabilityForward, func() error {
		if err := m.graph.CheckMetadata(metadata); err != nil {
			return err
		}
		m.record.Metadata = cloneMetadata(metadata)
		return nil
	})
}
