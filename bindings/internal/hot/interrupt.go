package hot

/*
#include "watching.h"

hd_watching hyperdrone_watching;

static int on_watched_thread(void) { return pthread_equal(pthread_self(), hyperdrone_watching.thread); }
*/
import "C"

import (
	"sync/atomic"
	"unsafe"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"

	"hyperdrone/internal/interrupt"
)

func init() {
	// A call from C keeps its thread, so the thread tells which call is the watched one.
	word := (*atomic.Uint32)(unsafe.Pointer(&C.hyperdrone_watching.word))
	interrupt.Connect(word, func() bool { return C.on_watched_thread() != 0 })
	blas64.Use(pollingBLAS{blas64.Implementation()})
}

// pollingBLAS lets an interrupt stop LAPACK, where a large orthogonal initialisation spends minutes.
type pollingBLAS struct{ blas.Float64 }

func (b pollingBLAS) Dscal(n int, alpha float64, x []float64, step int) {
	interrupt.Poll()
	b.Float64.Dscal(n, alpha, x, step)
}
