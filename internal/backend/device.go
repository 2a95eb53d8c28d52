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

// Device runs operations in one dtype, in order, for one goroutine at a time. It may hold them back
// until Finish, or until one has to give the host a result.
// Devices at the same Place can use each other's buffers, and see what the other did before its Finish.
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
	// Finish. After a failure, results mean nothing.
	Finish() error
}

// Finish ends a pass that gave err. A failure of the device comes first, as it may be err's cause.
func Finish(d Device, err error) error {
	if failure := d.Finish(); failure != nil {
		return failure
	}
	return err
}

// Allocation keeps memory alive. A Buffer cut from it need not: a GPU's addresses mean nothing to Go.
type Allocation struct {
	Buffer
	Owner any
}

// Memory makes and moves buffers.
type Memory interface {
	// Alloc returns n zeros on a 64-byte boundary, or an rltools.ErrMemory.
	Alloc(n int) (Allocation, error)
	// Free gives memory back before it becomes unreachable, once the operations so far are done with it.
	Free(a Allocation)
	// Upload and Download copy the length of a host tensor, converting the dtype where it differs.
	// Both are done with the tensor when they return.
	Upload(dst Buffer, src rltools.Tensor)
	Download(dst rltools.Tensor, src Buffer)
	// UploadMask stores one flag per element, in a form that only this device's operations read.
	UploadMask(dst Buffer, src []bool)
	Copy(dst, src Buffer)
	Fill(dst Buffer, value float64)
}
