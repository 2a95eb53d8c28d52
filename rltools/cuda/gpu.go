package cuda

import (
	"sync"
	"sync/atomic"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cuda/internal/driver"
)

// gpu is what all devices on one GPU share. It lasts as long as the process.
type gpu struct {
	index           int
	multiprocessors int
	memoryBytes     int64
	context         driver.Context
	openBLAS        func() (bool, error)
	trustsBLAS      func() bool // checkBLAS, run once

	kernels []atomic.Value // a driver.Kernel for each entry's id, once it is loaded
	loading sync.Mutex
	modules map[string]driver.Module

	leases leases

	copying sync.Mutex
	copier  *device // see borrow
}

var (
	opened  sync.Map // index → *gpu
	opening sync.Mutex
)

// gpuAt returns a GPU, opening it on first use. A failure is not cached, since memory may be freed later.
func gpuAt(index int) (*gpu, error) {
	if g, ok := opened.Load(index); ok {
		return g.(*gpu), nil
	}
	opening.Lock()
	defer opening.Unlock()
	if g, ok := opened.Load(index); ok {
		return g.(*gpu), nil
	}
	g, err := newGPU(index)
	if err == nil {
		opened.Store(index, g)
	}
	return g, err
}

func newGPU(index int) (*gpu, error) {
	count, err := driver.Count()
	if err != nil {
		return nil, err
	}
	if index < 0 || index >= count {
		if count == 1 {
			return nil, fault.New(rltools.ErrDevice, "there is no %s: the only GPU is %s", deviceName(index), deviceName(0))
		}
		return nil, fault.New(rltools.ErrDevice, "there is no %s: the GPUs are %s to %s",
			deviceName(index), deviceName(0), deviceName(count-1))
	}
	info, err := driver.Describe(index)
	if err != nil {
		return nil, err
	}
	context, err := driver.Open(index)
	if err != nil {
		return nil, err
	}
	g := &gpu{
		index: index, multiprocessors: info.Multiprocessors, memoryBytes: info.MemoryBytes, context: context,
		kernels: make([]atomic.Value, len(catalog())), modules: map[string]driver.Module{},
		leases: leases{live: map[*lease]struct{}{}, pins: map[*lease]uint64{}},
	}
	g.openBLAS = sync.OnceValues(func() (found bool, err error) {
		err = g.within(func() (err error) { found, err = context.OpenBLAS(); return err })
		return found, err
	})
	g.trustsBLAS = sync.OnceValue(g.checkBLAS)
	g.copier = g.newDevice()
	return g, nil
}

// within calls f in the GPU's context, and leaves the thread's own context as it was.
func (g *gpu) within(f func() error) error {
	if err := g.context.Enter(); err != nil {
		return err
	}
	defer g.context.Leave()
	return f()
}

func placeOf(index int) backend.Place { return backend.Place(index + 1) }

func indexOf(place backend.Place) int { return int(place) - 1 }
