package model

import (
	"slices"

	"hyperdrone/rltools"
	"hyperdrone/rltools/internal/backend"
	"hyperdrone/rltools/internal/fault"
	"hyperdrone/rltools/internal/graph"
	"hyperdrone/rltools/internal/store"
)

// CopyFrom sets the parameters to source's. The two may differ in dtype, capability and device,
// but not in the names and shapes of their parameters.
func (m *Model) CopyFrom(source *Model) error {
	return m.paired("copy_from", rltools.Forward, source, func() error {
		values, err := m.localize(source, source.store.Values)
		if err != nil || source == m {
			return err
		}
		m.store.Device.Copy(m.store.Values, values)
		m.store.ObservedRows = source.store.ObservedRows
		m.store.Version++
		return nil
	})
}

// PolyakUpdate sets every parameter to rho·itself + (1-rho)·source's, constants included.
func (m *Model) PolyakUpdate(source *Model, rho float64) error {
	if !(rho >= 0 && rho <= 1) {
		return fault.New(rltools.ErrArgument, "polyak_update: rho must be between 0 and 1, got %v", rho)
	}
	return m.paired("polyak_update", rltools.Forward, source, func() error {
		values, err := m.localize(source, source.store.Values)
		if err != nil {
			return err
		}
		m.store.Device.Blend(m.store.Values, 1-rho, values, rho)
		m.store.Version++
		return nil
	})
}

// paired runs f with both models locked, if both have the capability and the same parameters.
func (m *Model) paired(name string, least rltools.Capability, other *Model, f func() error) error {
	if err := m.allows(name, least); err != nil {
		return err
	}
	if err := other.allows(name, least); err != nil {
		return err
	}
	if err := sameParameters(name, m.store.Graph.Parameters, other.store.Graph.Parameters); err != nil {
		return err
	}
	if other == m {
		return m.locked(name, least, f)
	}
	first, second := m, other
	if first.rank > second.rank {
		first, second = second, first
	}
	return first.locked(name, least, func() error { return second.locked(name, least, f) })
}

func sameParameters(name string, own, other []graph.Parameter) error {
	for i := range min(len(own), len(other)) {
		if a, b := &own[i], &other[i]; a.Name != b.Name || !slices.Equal(a.Shape, b.Shape) || !slices.Equal(a.Strides, b.Strides) {
			return fault.New(rltools.ErrShape, "%s: this model has parameter %q %s where the other has %q %s",
				name, a.Name, graph.Format(a.Shape), b.Name, graph.Format(b.Shape))
		}
	}
	if len(own) != len(other) {
		return fault.New(rltools.ErrShape, "%s: this model has %d parameters, the other %d", name, len(own), len(other))
	}
	return nil
}

// localize returns one of source's flat buffers in a form that m's device can read.
func (m *Model) localize(source *Model, flat backend.Buffer) (backend.Buffer, error) {
	if m.config.DType == source.config.DType && m.config.Device.Name() == source.config.Device.Name() {
		return flat, nil
	}
	local, err := m.store.Device.Alloc(flat.Len())
	if err != nil {
		return local, err
	}
	host := store.NewTensor(source.config.DType, flat.Len())
	source.store.Device.Download(host, flat)
	m.store.Device.Upload(local, host)
	return local, nil
}

// Convert returns a copy in another dtype, capability or device; a nil device is the CPU. The copy
// continues this model's stream of noise, and has no gradients yet.
func (m *Model) Convert(dtype rltools.DType, capability rltools.Capability, device rltools.Device) (*Model, error) {
	if err := m.built(); err != nil {
		return nil, err
	}
	converted, err := build(m.Layer(), m.InputShapes(), Config{m.config.Seed, dtype, capability, device}, false)
	if err != nil {
		return nil, err
	}
	m.store.RLock()
	converted.store.NoiseSeed = m.store.NoiseSeed
	converted.store.NoisePosition.Store(m.store.NoisePosition.Load())
	m.store.RUnlock()
	return converted, converted.CopyFrom(m)
}
