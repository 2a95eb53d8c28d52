package engine

import (
	"hash/maphash"
	"sync/atomic"
	"unsafe"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

func (m *Model) Flat() (parameters, gradients rltools.Tensor) {
	if atomic.LoadUint32(&m.viewed) == 0 && m.capability != rltools.CapabilityForward {
		m.startWatchingParameters()
	}
	view := func(b backend.Buffer) rltools.Tensor {
		if b.Empty() {
			return rltools.Tensor{}
		}
		return backend.View(b, m.home, b.Len())
	}
	return view(m.values), view(m.gradients)
}

// startWatchingParameters fingerprints the parameters for a Forward that came before the first view.
func (m *Model) startWatchingParameters() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if t := &m.tape; atomic.SwapUint32(&m.viewed, 1) == 0 && t.recorded && backend.Finish(t.device, t.noteParameters()) != nil {
		t.recorded = false
	}
}

// fingerprint lets a backward pass detect that the parameters were written through a view, which the
// version count misses. It is a hash on the host, and a copy on a GPU.
type fingerprint struct {
	hash uint64
	copy backend.Allocation
}

var hashSeed = maphash.MakeSeed()

func (m *Model) hashParameters() uint64 {
	values := m.values
	if m.record.DType == rltools.Float64 {
		return hash(backend.Host[float64](values))
	}
	return hash(backend.Host[float32](values))
}

func hash[T rltools.Float](values []T) uint64 {
	return maphash.Bytes(hashSeed, unsafe.Slice((*byte)(unsafe.Pointer(&values[0])), len(values)*int(unsafe.Sizeof(values[0]))))
}

func (t *tape) noteParameters() (err error) {
	m := t.model
	if m.viewed == 0 {
		return nil
	}
	if m.home == backend.OnHost {
		t.seen.hash = m.hashParameters()
		return nil
	}
	if t.seen.copy.Empty() {
		if t.seen.copy, err = t.device.Alloc(m.values.Len()); err != nil {
			return err
		}
	}
	t.device.Copy(t.seen.copy.Buffer, m.values)
	return nil
}

func (t *tape) parametersWritten() bool {
	m := t.model
	switch {
	case m.viewed == 0 || t.empty():
		return false
	case m.home == backend.OnHost:
		return t.seen.hash != m.hashParameters()
	default:
		return t.device.SumAbsDifferences(t.seen.copy.Buffer, m.values) > 0
	}
}
