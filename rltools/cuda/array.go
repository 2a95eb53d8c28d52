package cuda

import (
	"math"
	"runtime"
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
)

const maxRank = 64

// Array is float32 memory on a GPU. It lasts until Free, or until neither it nor its Tensor is reachable.
type Array struct {
	gpu    *gpu
	memory backend.Allocation
	// The shape is stored inside the Array, so that a Tensor, which points to it, keeps the memory alive.
	axes [maxRank]int
	rank int
}

// NewArray returns zeros on the GPU with the given index.
func NewArray(index int, shape ...int) (*Array, error) {
	g, err := gpuAt(index)
	if err != nil {
		return nil, err
	}
	n, err := elementCount(shape)
	if err != nil {
		return nil, err
	}
	a := &Array{gpu: g}
	a.rank = copy(a.axes[:], shape)
	if err := g.borrow(func(d *device) (err error) { a.memory, err = d.Alloc(n); return err }); err != nil {
		return nil, err
	}
	return a, nil
}

// Tensor returns a tensor that shares the array's memory. After Free it returns the zero Tensor.
func (a *Array) Tensor() rltools.Tensor {
	if a.gpu == nil {
		return rltools.Tensor{}
	}
	return backend.View(a.memory.Buffer, placeOf(a.gpu.index), a.axes[:a.rank]...)
}

// Free releases the memory once the work already queued on all of the GPU's streams is done.
// Tensors that share the memory must not be used again.
func (a *Array) Free() {
	if h, ok := a.memory.Owner.(*holder); ok {
		a.gpu.retire(h)
	}
	a.gpu, a.memory = nil, backend.Allocation{}
}

// View wraps row-major float32 data that the caller owns in a GPU's memory. It copies neither the
// data nor the shape. The memory must stay valid until the work that uses it is done: see
// SignalStream.
func View(index int, address uintptr, shape ...int) (rltools.Tensor, error) {
	if _, err := gpuAt(index); err != nil {
		return rltools.Tensor{}, err
	}
	n, err := elementCount(shape)
	switch {
	case err != nil:
		return rltools.Tensor{}, err
	case n == 0:
		return backend.View(backend.Buffer{}, placeOf(index), shape...), nil
	case address < 4096 || address%4 != 0:
		return rltools.Tensor{}, fault.New(rltools.ErrArgument, "%#x is not the address of a float32 on a GPU", address)
	}
	return backend.View(backend.Remote(address, n), placeOf(index), shape...), nil
}

// Address returns the GPU index and address of a tensor's data. ok is false if it is on the host.
func Address(t rltools.Tensor) (index int, address uintptr, ok bool) {
	place := backend.PlaceOf(t)
	if place == backend.OnHost {
		return 0, 0, false
	}
	return indexOf(place), backend.Borrow(t).Address(), true
}

func elementCount(shape []int) (int, error) {
	if len(shape) > maxRank {
		return 0, fault.New(rltools.ErrShape, "expected at most %d axes, got %d", maxRank, len(shape))
	}
	n := 1
	for _, size := range shape {
		if size < 0 || size > 0 && n > math.MaxInt/8/size {
			return 0, fault.New(rltools.ErrShape, "shape %v is negative or too large", slices.Clone(shape))
		}
		n *= size
	}
	return n, nil
}

// Copy copies between two tensors of the same shape, each on the host or on a GPU, and converts the
// dtype. A host tensor may be used again as soon as Copy returns. On a GPU, the copy is queued
// behind earlier work.
func Copy(dst, src rltools.Tensor) error {
	defer runtime.KeepAlive(dst)
	defer runtime.KeepAlive(src)
	if n, err := elementCount(src.Shape()); err != nil || n != src.Len() || n != dst.Len() || !slices.Equal(dst.Shape(), src.Shape()) {
		return fault.New(rltools.ErrShape, "cannot copy %d elements of shape %v to %d of shape %v",
			src.Len(), src.Shape(), dst.Len(), dst.Shape())
	}
	to, from := backend.Borrow(dst), backend.Borrow(src)
	switch target, source := backend.PlaceOf(dst), backend.PlaceOf(src); {
	case target == source && to == from:
		return nil
	case target == source && to.Overlaps(from):
		return fault.New(rltools.ErrArgument, "cannot copy between tensors that overlap")
	case target == backend.OnHost && source == backend.OnHost:
		backend.ConvertTensor(dst, src)
		return nil
	case target == source:
		return runAt(target, func(d *device) { d.Copy(to, from) })
	case source == backend.OnHost:
		return runAt(target, func(d *device) { d.Upload(to, src) })
	case target == backend.OnHost:
		return runAt(source, func(d *device) { d.Download(dst, from) })
	}
	if err := memory.Check[float32](src.Len()); err != nil {
		return err
	}
	between := rltools.NewTensor(make([]float32, src.Len()), src.Shape()...)
	if err := Copy(between, src); err != nil {
		return err
	}
	return Copy(dst, between)
}

func runAt(place backend.Place, operation func(*device)) error {
	g, err := gpuAt(indexOf(place))
	if err != nil {
		return err
	}
	return g.borrow(func(d *device) error { operation(d); return nil })
}

// borrow runs a pass on the GPU's shared device, for callers that have none of their own.
func (g *gpu) borrow(pass func(*device) error) error {
	g.copying.Lock()
	defer g.copying.Unlock()
	g.copier.ok(pass(g.copier))
	return g.copier.Finish()
}
