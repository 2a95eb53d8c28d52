//go:build cuda && linux

package driver

// #include <stdlib.h>
// #include "blas.h"
import "C"

import (
	"math"
	"os"
	"sync"
	"unsafe"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
)

// workspaceBytes is what NVIDIA recommends for Hopper, and ample for the others.
const workspaceBytes = 32 << 20

// blasAllocFailed is CUBLAS_STATUS_ALLOC_FAILED.
const blasAllocFailed = 3

type blas struct {
	sync.Mutex // One product may be several kernels that share the workspace.
	handle     unsafe.Pointer
}

var loadBLAS = sync.OnceValues(func() (bool, error) {
	switch choice := os.Getenv("HYPERDRONE_CUBLAS"); choice {
	case "0":
		return false, nil
	case "", "1":
		// A copy that PyTorch has loaded costs no more memory, and may be outside the loader's search path.
		for _, loadedOnly := range []bool{true, false} {
			if openBLAS("libcublas.so.13", loadedOnly) || openBLAS("libcublas.so.12", loadedOnly) {
				return true, nil
			}
		}
		return false, nil
	default:
		if !openBLAS(choice, false) {
			return false, fault.New(rltools.ErrDevice,
				"HYPERDRONE_CUBLAS is %q, which cannot be loaded as cuBLAS: expected the library's path, or 0", choice)
		}
		return true, nil
	}
})

func openBLAS(name string, loadedOnly bool) bool {
	text := C.CString(name)
	defer C.free(unsafe.Pointer(text))
	return bool(C.blas_open(text, C.bool(loadedOnly)))
}

func (c *context) OpenBLAS() (bool, error) {
	if found, err := loadBLAS(); !found {
		return false, err
	}
	// Fall back on our own kernels if the GPU is full, or if this cuBLAS does not work with the driver.
	workspace, err := c.Alloc(workspaceBytes)
	if err != nil {
		return false, nil
	}
	if c.blas.handle = C.blas_create(C.uintptr_t(c.Stream()), C.uintptr_t(workspace), workspaceBytes); c.blas.handle == nil {
		c.Free(workspace)
	}
	return c.blas.handle != nil, nil
}

func (c *context) Gemm(g Gemm) error {
	if c.blas.handle == nil || max(g.M, g.N, g.K, g.LDA, g.LDB, g.LDC) > math.MaxInt32 {
		return fault.New(rltools.ErrInternal, "cuBLAS is not open, or cannot take a product of %d×%d×%d", g.M, g.N, g.K)
	}
	c.blas.Lock()
	defer c.blas.Unlock()
	// To cuBLAS a row-major matrix is its transpose, and Cᵀ = op(B)ᵀ·op(A)ᵀ.
	result := C.blas_sgemm(c.blas.handle, C.bool(g.TransB), C.bool(g.TransA), C.int(g.N), C.int(g.M), C.int(g.K),
		C.uintptr_t(g.B), C.int(g.LDB), C.uintptr_t(g.A), C.int(g.LDA), C.float(g.Beta), C.uintptr_t(g.C), C.int(g.LDC))
	if result == 0 {
		return nil
	}
	if err := c.Wait(); err != nil {
		return err // cuBLAS only says that it failed.
	}
	if result == blasAllocFailed {
		return fault.New(rltools.ErrMemory, "cuBLAS ran out of memory on %s", c.name)
	}
	return fault.New(rltools.ErrDevice, "cuBLAS failed on %s with status %d; HYPERDRONE_CUBLAS=0 turns it off", c.name, result)
}
