//go:build cuda && linux

package driver

// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
	"unsafe"

	"gorgonia.org/cu"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
)

// deviceMap is CU_MEMHOSTALLOC_DEVICEMAP.
const deviceMap = 0x02

func mebibytes(bytes int) int { return (bytes + 1<<20 - 1) >> 20 }

func (c *context) Alloc(bytes int) (uintptr, error) {
	address, err := cu.MemAlloc(int64(bytes))
	if errors.Is(err, cu.OutOfMemory) {
		if free, total, err := cu.MemInfo(); err == nil {
			return 0, fault.New(rltools.ErrMemory, "cannot allocate %d MiB on %s: %d of its %d MiB of memory are free",
				mebibytes(bytes), c.name, free>>20, total>>20)
		}
	}
	return uintptr(address), c.check("allocating memory", err)
}

func (c *context) Free(address uintptr) {
	_ = c.check("freeing memory", cu.MemFree(cu.DevicePtr(address)))
}

func (c *context) AllocPinned(bytes int) (Pinned, error) {
	var host unsafe.Pointer
	if err := status(C.cuMemHostAlloc(&host, C.size_t(bytes), deviceMap)); err != nil {
		return Pinned{}, c.check(fmt.Sprintf("pinning %d MiB of the host's memory", mebibytes(bytes)), err)
	}
	p := Pinned{Host: unsafe.Slice((*float32)(host), bytes/4)}
	var address C.CUdeviceptr
	if err := status(C.cuMemHostGetDevicePointer(&address, host, 0)); err != nil {
		c.FreePinned(p)
		return Pinned{}, c.check("mapping the host's memory", err)
	}
	p.Address = uintptr(address)
	return p, nil
}

func (p Pinned) start() unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(p.Host)) }

func (p Pinned) bytes() int64 { return 4 * int64(len(p.Host)) }

func (c *context) FreePinned(p Pinned) {
	_ = c.check("freeing pinned memory", cu.MemFreeHost(p.start()))
}

func (c *context) Zero(address uintptr, floats int) error {
	return c.check("zeroing memory", cu.MemsetD32Async(cu.DevicePtr(address), 0, int64(floats), c.stream))
}

func (c *context) Upload(dst uintptr, src Pinned) error {
	return c.check("copying from the host", cu.MemcpyHtoDAsync(cu.DevicePtr(dst), src.start(), src.bytes(), c.stream))
}

func (c *context) Download(dst Pinned, src uintptr) error {
	return c.check("copying to the host", cu.MemcpyDtoHAsync(dst.start(), cu.DevicePtr(src), dst.bytes(), c.stream))
}
