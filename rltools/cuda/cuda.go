// Package cuda runs models on NVIDIA GPUs, in float32.
//
// It needs Linux, a driver for CUDA 12.0 or newer and a GPU of compute capability 7.5 or higher,
// but no toolkit. Importing it does not touch the driver. Build with the tag cuda:
//
//	eval "$(go run hyperdrone/rltools/cuda/flags)"
//	go build -tags cuda
//
// Without the tag the package compiles anywhere, and finds no GPU.
//
// All work on a GPU is queued on one stream in its primary context, and a call waits only if it
// returns something to the host. Large products use cuBLAS if it is installed. The environment
// variable HYPERDRONE_CUBLAS turns that off (0) or names the library.
package cuda

import (
	"strconv"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cuda/internal/driver"
)

// New returns the GPU with the given index. If it cannot be used, building a model on it fails with
// an rltools.ErrDevice that says why.
func New(index int) rltools.Device { return provider{index} }

type provider struct{ index int }

func deviceName(index int) string { return "cuda:" + strconv.Itoa(index) }

func (p provider) Name() string { return deviceName(p.index) }

func (p provider) Place() backend.Place { return placeOf(p.index) }

func (p provider) Open(dtype rltools.DType) (backend.Device, error) {
	if dtype != rltools.Float32 {
		return nil, fault.New(rltools.ErrDevice, "%s does not support %s: use float32, or the CPU", p.Name(), dtype)
	}
	g, err := gpuAt(p.index)
	if err != nil {
		return nil, err
	}
	return g.newDevice(), nil
}

// Info describes a GPU.
type Info struct {
	Name        string // such as "cuda:0"
	Model       string
	MemoryBytes int64
}

// Devices lists the GPUs by index. If there is none, the error says why.
func Devices() ([]Info, error) {
	count, err := driver.Count()
	if err != nil {
		return nil, err
	}
	devices := make([]Info, count)
	for i := range devices {
		info, err := driver.Describe(i)
		if err != nil {
			return nil, err
		}
		devices[i] = Info{deviceName(i), info.Model, info.MemoryBytes}
	}
	return devices, nil
}

// Stream returns the CUstream on which a GPU's work is queued.
func Stream(index int) (uintptr, error) {
	g, err := gpuAt(index)
	if err != nil {
		return 0, err
	}
	return g.context.Stream(), nil
}

// SignalStream makes another CUstream wait for the work so far, without blocking the host.
// 0 and 1 stand for the legacy default stream, and 2 for the calling thread's.
func SignalStream(index int, stream uintptr) error {
	g, err := gpuAt(index)
	if err != nil || stream == g.context.Stream() {
		return err
	}
	return g.within(func() error { return g.context.Signal(stream) })
}

// Synchronize blocks until the work so far is done.
func Synchronize(index int) error {
	g, err := gpuAt(index)
	if err != nil {
		return err
	}
	return g.within(g.context.Wait)
}
