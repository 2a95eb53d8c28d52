package engine

import (
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/interrupt"
	"hyperdrone/internal/memory"
	"hyperdrone/internal/subnormal"
	"hyperdrone/rltools"
)

func (m *Model) CopyFrom(source *Model) error {
	return m.paired("copy_from", rltools.CapabilityForward, source, func() error {
		if source == m {
			return nil
		}
		return m.withLocal(source, source.values, func(values backend.Buffer) {
			m.device.Copy(m.values, values)
			m.record.Statistics = source.record.Statistics
			m.version++
		})
	})
}

func (m *Model) PolyakUpdate(source *Model, rho float64) error {
	if !(rho >= 0 && rho <= 1) {
		return fault.New(rltools.ErrArgument, "polyak_update: rho must be between 0 and 1, got %v", rho)
	}
	if rho == 0 {
		return m.CopyFrom(source) // 0·NaN would keep a NaN
	}
	return m.paired("polyak_update", rltools.CapabilityForward, source, func() error {
		return m.withLocal(source, source.values, func(values backend.Buffer) { m.blend(values, rho) })
	})
}

func (m *Model) blend(values backend.Buffer, rho float64) {
	defer subnormal.Flush().Restore()
	done := 0
	blend := func(operation func(backend.Device, backend.Buffer, float64, backend.Buffer, float64), end int) {
		if end > done {
			operation(m.device, m.values.Slice(done, end-done), 1-rho, values.Slice(done, end-done), rho)
		}
		done = end
	}
	for i := range m.graph.Parameters {
		if p := &m.graph.Parameters[i]; p.ZeroMeansOne {
			blend(backend.Device.Blend, p.Offset)
			blend(backend.Device.BlendFactors, p.Offset+p.Len())
		}
	}
	blend(backend.Device.Blend, m.values.Len())
	m.version++
}

func (m *Model) AbsDiff(other *Model) (sum float64, err error) {
	err = m.paired("abs_diff", rltools.CapabilityForward, other, func() error {
		// The sum is computed in the wider dtype, so that the result does not depend on the order
		// of the models.
		wide, narrow := m, other
		if other.record.DType == rltools.Float64 {
			wide, narrow = other, m
		}
		return wide.withLocal(narrow, narrow.values, func(values backend.Buffer) {
			sum = wide.device.SumAbsDifferences(wide.values, values)
		})
	})
	return sum, err
}

// paired runs f with both models locked, if both have the capability and the same parameters.
func (m *Model) paired(name string, least rltools.Capability, other *Model, f func() error) error {
	if err := m.allows(name, least); err != nil {
		return err
	}
	if err := other.allows(name, least); err != nil {
		return err
	}
	if err := sameParameters(name, m.graph.Parameters, other.graph.Parameters); err != nil {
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

// withLocal passes f one of source's flat buffers, in a form that m's device can read.
func (m *Model) withLocal(source *Model, flat backend.Buffer, f func(backend.Buffer)) error {
	device := m.device
	if m.record.DType != source.record.DType || m.home != source.home {
		host := memory.NewTensor(source.record.DType, flat.Len())
		source.device.Download(host, flat)
		if err := source.device.Finish(); err != nil {
			return err
		}
		for _, p := range source.graph.Parameters {
			if err := m.checkRange(p.Name, backend.Borrow(host).Slice(p.Offset, p.Len()), host.DType()); err != nil {
				return err
			}
		}
		interrupt.Poll()
		local, err := device.Alloc(flat.Len())
		if err != nil {
			return err
		}
		device.Upload(local.Buffer, host)
		defer device.Free(local)
		interrupt.Poll()
		flat = local.Buffer
	}
	f(flat)
	return device.Finish() // while source is still locked
}
