package cuda

import (
	"errors"
	"unsafe"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
)

// nowhere is the placeholder address of scratch that could not be allocated. No launch receives it.
const nowhere = 1 << (8*unsafe.Sizeof(uintptr(0)) - 2)

// block is memory on the GPU, on a 256-byte boundary.
type block struct {
	backend.Buffer
	holder *holder
}

// allocate returns n floats of undefined contents.
func (d *device) allocate(n int) (block, error) {
	if n == 0 {
		return block{}, nil
	}
	if n < 0 || int64(n) > d.memoryBytes/4 {
		return block{}, fault.New(rltools.ErrMemory, "cannot allocate %d MiB on %s: it has %d MiB of memory in all",
			n>>18, deviceName(d.index), d.memoryBytes>>20)
	}
	context := d.context
	var address uintptr
	if err := d.acquire(func() (err error) { address, err = context.Alloc(4 * n); return err }); err != nil {
		return block{}, err
	}
	return block{backend.Remote(address, n), d.hold(func() { context.Free(address) })}, nil
}

func (d *device) Alloc(n int) (backend.Allocation, error) {
	b, err := d.allocate(n)
	if err != nil || n == 0 {
		return backend.Allocation{}, err
	}
	// The zeroing goes straight to the stream, so it runs before any device can use the memory.
	if err := d.within(func() error { return d.context.Zero(b.Address(), n) }); err != nil {
		d.retire(b.holder)
		return backend.Allocation{}, err
	}
	return backend.Allocation{Buffer: b.Buffer, Owner: b.holder}, nil
}

func (d *device) Free(a backend.Allocation) {
	h, _ := a.Owner.(*holder)
	d.retire(h)
}

// grown returns the first n floats of b, which it replaces if it is too short.
func (d *device) grown(b *block, n int) backend.Buffer {
	if n > b.Len() && d.failure == nil {
		// Growing by half avoids an allocation for each size of a slowly growing batch.
		roomy := max(n, b.Len()+b.Len()/2)
		d.retire(b.holder)
		var err error
		if *b, err = d.allocate(roomy); roomy > n && errors.Is(err, rltools.ErrMemory) {
			*b, err = d.allocate(n)
		}
		d.ok(err)
	}
	if n > b.Len() {
		return backend.Remote(nowhere, n)
	}
	return b.Slice(0, n)
}

// scratch returns n floats of undefined contents, valid until the next call.
func (d *device) scratch(n int) backend.Buffer { return d.grown(&d.work, n) }

// words copies a small table to the GPU, where it is valid until the next call.
func (d *device) words(w []uint64) arg {
	table := d.grown(&d.table, 2*len(w))
	upload(d, table, unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(w))), 2*len(w)), backend.Convert)
	return ptr(table)
}

func (d *device) Copy(dst, src backend.Buffer) {
	if n := src.Len(); n > 0 {
		d.sweep("copy", n, ptr(dst.Slice(0, n)), ptr(src))
	}
}

func (d *device) Fill(dst backend.Buffer, value float64) {
	if n := dst.Len(); n > 0 {
		d.sweep("fill", n, ptr(dst), number(value))
	}
}
