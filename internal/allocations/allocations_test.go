//go:build !race

package allocations_test

import (
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/internal/allocations"
)

var escaped atomic.Pointer[[64]byte]

func allocate(depth int) {
	if depth > 0 {
		allocate(depth - 1)
		return
	}
	escaped.Store(new([64]byte))
}

func TestOneAllocationInManyRunsIsFound(t *testing.T) {
	for _, depth := range []int{0, 100} {
		calls := 0
		found := allocations.Of(1000, func() {
			if calls++; calls == 1 || calls == 700 { // The first call is the warm-up.
				allocate(depth)
			}
		})
		require.Len(t, found, 1)
		require.Contains(t, found[0], "allocations_test.allocate")
		require.Len(t, allocations.Of(7, func() { allocate(depth) }), 7)
	}
}

var tiny []byte

func TestATinyAllocationIsFoundAfterAnyOther(t *testing.T) {
	for size := 1; size < 16; size++ {
		calls := 0
		require.Len(t, allocations.Of(3, func() {
			if calls++; calls == 1 {
				tiny = make([]byte, size)
			} else if calls == 3 {
				tiny = make([]byte, 1)
			}
		}), 1, "after %d bytes", size)
		require.Len(t, tiny, 1)
	}
}

func TestOtherGoroutinesDoNotCount(t *testing.T) {
	asked := make(chan struct{})
	defer close(asked)
	go func() {
		for range asked {
			allocate(0)
		}
	}()
	require.Empty(t, allocations.Of(20, func() {
		asked <- struct{}{}
		runtime.Gosched()
	}))
}
