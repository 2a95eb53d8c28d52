package model

import (
	"hash/maphash"
	"unsafe"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

// Flat returns the blocks that hold all parameters and all their gradients, without copying; see
// rltools.Parameter for the layout. gradients is the zero Tensor below capability rltools.CapabilityGradient.
// Writes take effect at once, but a model of capability rltools.CapabilityForward must not be written to.
// On a GPU the blocks lie there, and last only while the model is reachable.
func (m *Model) Flat() (parameters, gradients rltools.Tensor) {
	if !m.viewed.Load() && m.config.Capability != rltools.CapabilityForward {
		m.startWatchingParameters()
	}
	view := func(b backend.Buffer) rltools.Tensor {
		if b.Empty() {
			return rltools.Tensor{}
		}
		return backend.View(b, m.home, b.Len())
	}
	return view(m.store.Values), view(m.store.Gradients)
}

// startWatchingParameters covers a Forward that came before the first view.
func (m *Model) startWatchingParameters() {
	m.store.Lock()
	defer m.store.Unlock()
	if t := &m.tape; !m.viewed.Swap(true) && t.recorded && backend.Finish(t.device, t.noteParameters()) != nil {
		t.recorded = false
	}
}

// fingerprint shows a backward pass that a view has written the parameters, which no count of changes can.
// It is a hash on the host, and a copy on a GPU.
type fingerprint struct {
	hash uint64
	copy backend.Allocation
}

var hashSeed = maphash.MakeSeed()

func (m *Model) hashParameters() uint64 {
	values := m.store.Values
	if m.config.DType == rltools.Float64 {
		return hash(backend.Host[float64](values))
	}
	return hash(backend.Host[float32](values))
}

func hash[T rltools.Float](values []T) uint64 {
	return maphash.Bytes(hashSeed, unsafe.Slice((*byte)(unsafe.Pointer(&values[0])), len(values)*int(unsafe.Sizeof(values[0]))))
}

func (t *tape) noteParameters() (err error) {
	m := t.model
	if !m.viewed.Load() {
		return nil
	}
	if m.home == backend.OnHost {
		t.seen.hash = m.hashParameters()
		return nil
	}
	if t.seen.copy.Empty() {
		if t.seen.copy, err = t.device.Alloc(m.store.Values.Len()); err != nil {
			return err
		}
	}
	t.device.Copy(t.seen.copy.Buffer, m.store.Values)
	return nil
}

func (t *tape) parametersWritten() bool {
	m := t.model
	switch {
	case !m.viewed.Load() || t.empty():
		return false
	case m.home == backend.OnHost:
		return t.seen.hash != m.hashParameters()
	default:
		return t.device.SumAbsDifferences(t.seen.copy.Buffer, m.store.Values) > 0
	}
}
