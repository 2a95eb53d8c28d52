//go:build cuda && linux

package driver

// #cgo LDFLAGS: -ldl
// #include <stdlib.h>
// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"gorgonia.org/cu"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
)

// What the embedded PTX needs.
const (
	minDriver     = 12000 // 1000·major + 10·minor
	minCapability = 75    // 10·major + minor
)

var errNoGPU = fault.New(rltools.ErrDevice,
	"no CUDA GPU: the NVIDIA driver finds none (see nvidia-smi and CUDA_VISIBLE_DEVICES)")

var load = sync.OnceValue(func() error {
	if reason := C.shim_open(); reason != nil {
		defer C.free(unsafe.Pointer(reason))
		return fault.New(rltools.ErrDevice, "no NVIDIA driver is installed: %s", C.GoString(reason))
	}
	if version := cu.Version(); version > 0 && version < minDriver {
		return fault.New(rltools.ErrDevice,
			"the NVIDIA driver is too old: it supports CUDA %d.%d, and 12.0 (driver 525) or newer is needed",
			version/1000, version%1000/10)
	}
	if name := C.shim_missing(); name != nil {
		return fault.New(rltools.ErrDevice,
			"the NVIDIA driver is too old or damaged: libcuda.so.1 has no %s", C.GoString(name))
	}
	err := status(C.shim_init())
	if errors.Is(err, cu.NoDevice) {
		return errNoGPU
	}
	return explain("cannot start the NVIDIA driver", err)
})

// Count returns the number of GPUs, or the reason why there is none.
func Count() (int, error) {
	if err := load(); err != nil {
		return 0, err
	}
	count, err := cu.NumDevices()
	if err == nil && count == 0 {
		return 0, errNoGPU
	}
	return count, explain("cannot count the GPUs", err)
}

// Describe returns what a GPU is, without creating a context on it. index is below Count.
func Describe(index int) (info Info, err error) {
	device, err := cu.GetDevice(index)
	if err == nil {
		info.Model, err = device.Name()
	}
	if err == nil {
		info.MemoryBytes, err = device.TotalMem()
	}
	if err == nil {
		info.Multiprocessors, err = device.Attribute(cu.MultiprocessorCount)
	}
	return info, explain(fmt.Sprintf("cannot query cuda:%d", index), err)
}

// Open returns a new stream on a GPU. It lasts as long as the process. index is below Count.
func Open(index int) (Context, error) {
	c := &context{name: fmt.Sprintf("cuda:%d", index)}
	device, err := cu.GetDevice(index)
	if err != nil {
		return nil, c.check("finding the GPU", err)
	}
	major, minor, err := device.ComputeCapability()
	if err != nil {
		return nil, c.check("querying the GPU", err)
	}
	if 10*major+minor < minCapability {
		return nil, fault.New(rltools.ErrDevice,
			"%s is too old: it has compute capability %d.%d, and 7.5 or higher is needed", c.name, major, minor)
	}
	if c.primary, err = device.RetainPrimaryCtx(); err != nil {
		return nil, c.check("creating a context", err)
	}
	if err := c.start(); err != nil {
		_ = device.ReleasePrimaryCtx() // err says more.
		return nil, err
	}
	return c, nil
}
