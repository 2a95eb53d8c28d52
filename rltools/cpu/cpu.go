// Package cpu runs models on the host's processor.
//
// float32 uses AVX-512, AVX2 or NEON kernels where the processor has them, and plain Go elsewhere.
// Levels round differently, and so may different numbers of threads. The same of both give the same bits.
package cpu

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

// New returns the CPU at DefaultLevel. If that fails, so does building a model on the device.
func New() rltools.Device {
	level, err := DefaultLevel()
	return provider{level, err}
}

// NewAt returns the CPU at the given level. If the level is not one of Levels, building a model on
// the device fails with rltools.ErrDevice.
func NewAt(level Level) rltools.Device {
	if level.kernels() == nil {
		return provider{level, fault.New(rltools.ErrDevice,
			"CPU level %s is not available on this processor; expected one of %s", level, levelChoices())}
	}
	return provider{level: level}
}

type provider struct {
	level Level
	err   error
}

var _ backend.Provider = provider{}

func (provider) Name() string { return "cpu" }

func (provider) Place() backend.Place { return backend.OnHost }

func (p provider) Open(dtype rltools.DType) (backend.Device, error) {
	if p.err != nil {
		return nil, p.err
	}
	switch dtype {
	case rltools.Float32:
		return &device32{*newDevice(p.level.kernels())}, nil
	case rltools.Float64:
		return newDevice(kernel.Float64()), nil
	default:
		return nil, fault.New(rltools.ErrDevice, "the CPU does not support %s", dtype)
	}
}
