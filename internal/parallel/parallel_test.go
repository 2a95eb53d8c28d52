package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
)

type taskFunc func(part int)

func (f taskFunc) Run(part int) { f(part) }

func withThreads(t *testing.T, n int) {
	SetThreads(n)
	t.Cleanup(func() { SetThreads(0) })
}

func eachPartOnce(t *testing.T, parts int) {
	runs := make([]int, parts)
	assert.NoError(t, For(parts, taskFunc(func(part int) { runs[part]++ })))
	for part, n := range runs {
		assert.Equal(t, 1, n, "part %d of %d", part, parts)
	}
}

func TestEachPartRunsOnce(t *testing.T) {
	for _, n := range []int{1, 2, 5} {
		withThreads(t, n)
		for round := range 300 {
			eachPartOnce(t, round%12)
		}
	}
}

func TestCallersShareThePool(t *testing.T) {
	withThreads(t, 3)
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for range 200 {
				eachPartOnce(t, 3)
			}
		})
	}
	callers.Wait()
}

func TestNestedForRunsAlone(t *testing.T) {
	withThreads(t, 2)
	require.NoError(t, For(2, taskFunc(func(int) { eachPartOnce(t, 3) })))
}

// onWorker runs f on a worker: the caller's own part does not end until f's has begun.
func onWorker(f func()) error {
	var begun atomic.Bool
	return For(2, taskFunc(func(part int) {
		if part == 1 {
			begun.Store(true)
			f()
		}
		for !begun.Load() {
			runtime.Gosched()
		}
	}))
}

func TestParkedWorkersWake(t *testing.T) {
	withThreads(t, 2)
	for range 5 {
		require.NoError(t, onWorker(func() {}))
		for !pool.workers[0].forWork.parked.Load() {
			time.Sleep(spinTime)
		}
	}
}

func TestTheCallerParksBehindASlowWorker(t *testing.T) {
	withThreads(t, 2)
	for range 5 {
		require.NoError(t, onWorker(func() {
			for !pool.workers[0].forResult.parked.Load() {
				time.Sleep(spinTime)
			}
		}))
	}
}

func TestPanicsBecomeErrors(t *testing.T) {
	withThreads(t, 2)
	err := onWorker(func() { panic("in a worker") })
	require.ErrorIs(t, err, rltools.ErrInternal)
	assert.ErrorContains(t, err, "in a worker")
	assert.ErrorIs(t, For(2, taskFunc(func(int) { panic("everywhere") })), rltools.ErrInternal)
	assert.NoError(t, onWorker(func() {}))
}
