package compute

import (
	"sync"
	"sync/atomic"

	"hyperdrone/internal/backend"
)

// Derived is what an Op computes from its parameters alone. Only a model whose parameters cannot
// be written through a view has it. All threads that evaluate the model share it.
type Derived struct {
	// Version counts the changes of the parameters. It does not change during a pass.
	Version *uint64

	mutex  sync.Mutex
	fresh  atomic.Uint64 // the Version that memory follows, plus one
	memory backend.Allocation
}

// Fresh returns the contents, and whether they are up to date with the parameters.
func (d *Derived) Fresh() (backend.Buffer, bool) {
	if d.fresh.Load() != *d.Version+1 {
		return backend.Buffer{}, false
	}
	return d.memory.Buffer, true
}

// Refresh has one thread fill size elements, and returns them. It returns an empty Buffer if size
// is 0, memory runs out or fill fails.
func (d *Derived) Refresh(device backend.Device, size int, fill func(backend.Buffer) error) backend.Buffer {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if contents, ok := d.Fresh(); ok {
		return contents
	}
	if size > 0 {
		var err error
		if d.memory.Empty() {
			d.memory, err = device.Alloc(size)
		}
		if err != nil || fill(d.memory.Buffer) != nil {
			return backend.Buffer{}
		}
	}
	d.fresh.Store(*d.Version + 1)
	return d.memory.Buffer
}

// Len returns the number of elements held.
func (d *Derived) Len() int {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.memory.Len()
}
