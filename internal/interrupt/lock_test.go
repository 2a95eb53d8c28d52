package interrupt

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func watchEveryCall(t *testing.T, bits uint32) {
	isCaller = func() bool { return true }
	word.Store(Watched | bits)
	t.Cleanup(func() { word.Store(0) })
}

func TestAStoppedWaiterLeavesTheLockFree(t *testing.T) {
	var m RWMutex
	watchEveryCall(t, Requested)
	m.RLock()
	require.Panics(t, m.Lock)
	m.RUnlock()
	require.Eventually(t, m.TryLock, time.Minute, time.Millisecond)
}

func TestAWriterIsAloneWhileOthersComeAndGiveUp(t *testing.T) {
	var m RWMutex
	const reading, writing = 2, 1
	var inside atomic.Int32
	var callers sync.WaitGroup
	watchEveryCall(t, Requested)
	visit := func(share int32, lock, unlock func(), linger bool) {
		defer func() { _ = recover() }()
		lock()
		defer unlock()
		now := inside.Add(share)
		assert.True(t, now == writing || share == reading && now&writing == 0)
		if runtime.Gosched(); linger {
			time.Sleep(pollInterval)
		}
		inside.Add(-share)
	}
	for caller := range 6 {
		callers.Go(func() {
			for i := range 3000 {
				if (i+caller)%3 == 0 {
					visit(writing, m.Lock, m.Unlock, i%1000 < 3)
				} else {
					visit(reading, m.RLock, m.RUnlock, false)
				}
			}
		})
	}
	callers.Wait()
	require.Eventually(t, m.TryLock, time.Minute, time.Millisecond)
}
