//go:build cuda && linux

package driver

// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"

	"gorgonia.org/cu"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
)

// status turns a result into the error that gorgonia.org/cu would return. Its type is not exported.
func status(result C.CUresult) error {
	if result == C.CUDA_SUCCESS {
		return nil
	}
	return recast(cu.Success, result)
}

func recast[T ~int](_ T, result C.CUresult) T { return T(result) }

// resultOf is the inverse of status.
func resultOf(err error) C.CUresult {
	result := cu.Unknown
	errors.As(err, &result)
	return C.CUresult(result)
}

// explain turns a driver's error into one of ours, with the driver's description.
func explain(what string, err error) error {
	if err == nil {
		return nil
	}
	kind, result := rltools.ErrDevice, resultOf(err)
	if result == C.CUDA_ERROR_OUT_OF_MEMORY {
		kind = rltools.ErrMemory
	}
	var name, text *C.char
	if C.cuGetErrorName(result, &name) != C.CUDA_SUCCESS || C.cuGetErrorString(result, &text) != C.CUDA_SUCCESS {
		return fault.New(kind, "%s: CUDA error %d", what, result)
	}
	return fault.New(kind, "%s: %s (%s)", what, C.GoString(text), C.GoString(name))
}

// sticky reports whether all later work in the context is bound to fail.
func sticky(result C.CUresult) bool {
	switch result {
	case C.CUDA_ERROR_ILLEGAL_ADDRESS, C.CUDA_ERROR_LAUNCH_TIMEOUT, C.CUDA_ERROR_ASSERT,
		C.CUDA_ERROR_HARDWARE_STACK_ERROR, C.CUDA_ERROR_ILLEGAL_INSTRUCTION, C.CUDA_ERROR_MISALIGNED_ADDRESS,
		C.CUDA_ERROR_INVALID_ADDRESS_SPACE, C.CUDA_ERROR_INVALID_PC, C.CUDA_ERROR_LAUNCH_FAILED,
		C.CUDA_ERROR_ECC_UNCORRECTABLE:
		return true
	case 226, 721, 810, 911: // newer than our header: CONTAINED, TENSOR_MEMORY_LEAK, MPS_CLIENT_TERMINATED, EXTERNAL_DEVICE
		return true
	default:
		return false
	}
}

// check adds the action to an error, and remembers the error if it leaves the context unusable.
func (c *context) check(action string, err error) error {
	if err == nil {
		return nil
	}
	if !sticky(resultOf(err)) {
		return explain(fmt.Sprintf("%s failed while %s", c.name, action), err)
	}
	// Such an error comes from an earlier kernel, perhaps another library's, and not from this action.
	broken := explain(c.name+" cannot be used until the process restarts", err)
	c.broken.CompareAndSwap(nil, &broken)
	return c.Broken()
}

func (c *context) Broken() error {
	if err := c.broken.Load(); err != nil {
		return *err
	}
	return nil
}
