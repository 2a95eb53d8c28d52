package rltools

import "errors"

// Every error from this module matches one of these under errors.Is.
var (
	// ErrShape means that a tensor, mask or state has the wrong shape or dtype.
	ErrShape = errors.New("wrong shape")
	// ErrArgument means that an argument is invalid in any other way.
	ErrArgument = errors.New("invalid argument")
	// ErrCallOrder means that another call must come first, as Forward must before Backward.
	ErrCallOrder = errors.New("wrong call order")
	// ErrCapability means that the model was not built for this pass.
	ErrCapability = errors.New("beyond the model's capability")
	// ErrFile means that a file is damaged, or cannot be read or written.
	ErrFile = errors.New("unusable file")
	// ErrDevice means that a device is missing or has failed.
	ErrDevice = errors.New("device failure")
	// ErrMemory means that the device does not have enough memory.
	ErrMemory = errors.New("out of memory")
	// ErrNotFinite means that a NaN or an infinity would have corrupted the parameters.
	ErrNotFinite = errors.New("not finite")
	// ErrInternal means that this module has a bug.
	ErrInternal = errors.New("internal error")
)
