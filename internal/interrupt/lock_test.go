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

func (m *RWMutex) awaitWaiters(n int32) {
	for m.waiters.Load() != n {
		runtime.Gosched()
	}
}

func TestAStoppedWriterBlocksNoReader(t *testing.T) {
	var m RWMutex
	watchEveryCall(t, Requested)
	m.RLock()
	require.Panics(t, m.Lock)
	require.True(t, m.TryRLock())
	m.RUnlock()
	m.RUnlock()
	require.True(t, m.TryLock())
}

func TestReadersWaitBehindAWriterUntilItIsStopped(t *testing.T) {
	var m RWMutex
	var callers sync.WaitGroup
	watchEveryCall(t, 0)
	var watched atomic.Bool
	isCaller = func() bool { return watched.CompareAndSwap(false, true) } // only the writer, who asks first
	m.RLock()
	callers.Go(func() { assert.Panics(t, m.Lock) })
	for !watched.Load() || len(m.sleeping) == 0 {
		runtime.Gosched()
	}
	require.False(t, m.TryRLock())
	callers.Go(m.RLock)
	callers.Go(m.RLock)
	m.awaitWaiters(3)
	word.Or(Requested)
	callers.Wait()
	require.EqualValues(t, 3, m.holders.Load())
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
	require.True(t, m.TryLock())
}
