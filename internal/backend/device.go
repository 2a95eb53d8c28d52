// Package backend is the contract between layers and processors: a small set of coarse, fused
// operations on opaque buffers.
//
// Callers check shapes; operations trust them, and every size is at least 1. Operands are dense
// and row-major, need only their element's alignment, and do not overlap unless a comment allows
// it. Arguments travel by value so that no call allocates.
package backend

import "hyperdrone/rltools"

// Provider is what every rltools.Device implements.
type Provider interface {
	rltools.Device
	// Open is cheap. It refuses a dtype that the device lacks.
	Open(dtype rltools.DType) (Device, error)
	Place() Place
}

// Device runs operations in one dtype, in order, for one goroutine at a time. It may defer them until
// Finish, or until one has to return a result to the host. Devices at the same Place can use each
// other's buffers, and see what the other did before its Finish.
type Device interface {
	Memory
	Elementwise
	Maths
	Rows
	Products
	Convolutions
	DynamicConvolutions
	Pooling
	Normalizations
	Recurrence
	Sampling
	Training
	// Finish ends a pass without waiting for it, and reports the first failure since the previous
	// Finish. After a failure, results are undefined.
	Finish() error
}

// Finish ends a pass that returned err. A failure of the device takes precedence, since it may have caused err.
func Finish(d Device, err error) error {
	if failure := d.Finish(); failure != nil {
		return failure
	}
	return err
}

// Allocation keeps memory alive. A Buffer sliced from it may not, since Go's collector ignores GPU addresses.
type Allocation struct {
	Buffer
	Owner any
}

// Memory makes and moves buffers.
type Memory interface {
	// Alloc returns n zeros on a 64-byte boundary, or an rltools.ErrMemory.
	Alloc(n int) (Allocation, error)
	// Free releases memory without waiting for the collector, once the operations queued so far are done
	// with it.
	Free(a Allocation)
	// Upload and Download copy the length of a host tensor, converting the dtype where it differs.
	// The tensor may be used again as soon as they return.
	Upload(dst Buffer, src rltools.Tensor)
	Download(dst rltools.Tensor, src Buffer)
	// UploadMask stores one flag per element, in a form that only this device's operations read.
	UploadMask(dst Buffer, src []bool)
	Copy(dst, src Buffer)
	Fill(dst Buffer, value float64)
}
