package engine

import (
	"encoding/json"

	"hyperdrone/rltools"
)

// storeMetadata is for metadata that has passed CheckMetadata, which always has a JSON form.
func (m *Model) storeMetadata(metadata rltools.Metadata) { m.metadata, _ = json.Marshal(metadata) }

func (m *Model) storedMetadata() (metadata rltools.Metadata) {
	_ = json.Unmarshal(m.metadata, &metadata)
	return metadata
}

func (m *Model) Metadata() rltools.Metadata {
	m.mutex.RLock()
	defer m.mutex.RUnlock()
	return m.storedMetadata()
}

func (m *Model) SetMetadata(metadata rltools.Metadata) error {
	return m.locked("metadata", rltools.CapabilityForward, func() error {
		if err := m.graph.CheckMetadata(metadata); err != nil {
			return err
		}
		m.storeMetadata(metadata)
		return nil
	})
}
