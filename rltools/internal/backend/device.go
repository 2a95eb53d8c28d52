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
}

// Device runs operations in one dtype, in order, for one goroutine at a time.
// Devices opened from the same Provider can use each other's buffers.
type Device interface {
	Memory
	Elementwise
	Rows
	Products
	Convolutions
	DynamicConvolutions
	Pooling
	Normalizations
	Recurrence
	Sampling
	Training
	// Finish ends a pass and reports the first failure since the previous Finish.
	Finish() error
}

// Memory makes and moves buffers.
type Memory interface {
	// Alloc returns n zeros on a 64-byte boundary, or an rltools.ErrMemory.
	// The memory lives as long as any Buffer that points into it.
	Alloc(n int) (Buffer, error)
	// Upload and Download copy between host and device, converting the dtype where it differs.
	Upload(dst Buffer, src rltools.Tensor)
	Download(dst rltools.Tensor, src Buffer)
	// UploadMask stores one flag per element, in a form that only this device's operations read.
	UploadMask(dst Buffer, src []bool)
	Copy(dst, src Buffer)
	Fill(dst Buffer, value float64)
}
