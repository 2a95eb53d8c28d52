package rltools

import "errors"

// Every error of this module matches one of these with errors.Is.
var (
	// ErrShape is a tensor, mask or state whose shape or dtype does not fit.
	ErrShape = errors.New("wrong shape")
	// ErrArgument is any other value that cannot be used.
	ErrArgument = errors.New("invalid argument")
	// ErrCallOrder is a call that needs another one first, such as a backward before a forward.
	ErrCallOrder = errors.New("wrong call order")
	// ErrCapability is a pass that the model was not built for.
	ErrCapability = errors.New("beyond the model's capability")
	// ErrFile is a file that is damaged or cannot be read or written.
	ErrFile = errors.New("unusable file")
	// ErrDevice is a device that is missing or has failed.
	ErrDevice = errors.New("device failure")
	// ErrMemory is a request for more memory than the device has.
	ErrMemory = errors.New("out of memory")
	// ErrNotFinite is a NaN or an infinity where it would destroy parameters.
	ErrNotFinite = errors.New("not finite")
	// ErrInternal is a defect in this module.
	ErrInternal = errors.New("internal error")
)
