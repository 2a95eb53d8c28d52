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

func (m *RWMutex) awaitWaiters(n int) {
	for waiting := -1; waiting != n; runtime.Gosched() {
		m.mutex.Lock()
		waiting = len(m.queue)
		m.mutex.Unlock()
	}
}

func TestAStoppedWriterBarsNoReader(t *testing.T) {
	var m RWMutex
	watchEveryCall(t, Requested)
	m.RLock()
	require.Panics(t, m.Lock)
	require.True(t, m.TryRLock())
	m.RUnlock()
	m.RUnlock()
	require.True(t, m.TryLock())
}

func TestReadersWaitBehindAWriterUntilItWithdraws(t *testing.T) {
	var m RWMutex
	var readers sync.WaitGroup
	m.RLock()
	go m.Lock()
	m.awaitWaiters(1)
	require.False(t, m.TryRLock())
	readers.Go(m.RLock)
	readers.Go(m.RLock)
	m.awaitWaiters(3)
	require.True(t, m.withdraw(m.queue[0]))
	readers.Wait()
	require.Equal(t, 3*reader, m.state.Load())
}

func TestAWriterIsAloneWhileOthersComeAndGiveUp(t *testing.T) {
	var m RWMutex
	var inside atomic.Int32
	var callers sync.WaitGroup
	watchEveryCall(t, Requested)
	visit := func(share int32, lock, unlock func(), linger bool) {
		defer func() { _ = recover() }()
		lock()
		defer unlock()
		now := inside.Add(share)
		assert.True(t, now == writer || share == reader && now&writer == 0)
		if runtime.Gosched(); linger {
			time.Sleep(pollInterval)
		}
		inside.Add(-share)
	}
	for caller := range 6 {
		callers.Go(func() {
			for i := range 3000 {
				if (i+caller)%3 == 0 {
					visit(writer, m.Lock, m.Unlock, i%1000 < 3)
				} else {
					visit(reader, m.RLock, m.RUnlock, false)
				}
			}
		})
	}
	callers.Wait()
	require.Zero(t, m.state.Load())
}
