package interrupt

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// RWMutex is a lock that a call can be stopped while waiting for. Waiters get it in order of arrival.
// A sync.RWMutex will not do, because a writer cannot leave its queue. Nor will x/sync's semaphore,
// which takes twice as long when nobody waits, and that shows at batch 1.
type RWMutex struct {
	holders atomic.Int32 // the number of readers, or writer
	waiters atomic.Int32

	once     sync.Once     // makes the channels
	first    chan struct{} // full while a waiter is first in line; the others queue to send
	sleeping chan struct{} // the first waiter sends until it blocks, and each release receives
}

// Mutex is the same, for a lock without readers.
type Mutex = RWMutex

const writer = -1

// TryLock takes the write lock, unless that means waiting.
func (m *RWMutex) TryLock() bool { return m.waiters.Load() == 0 && m.tryWrite() }

// TryRLock takes the read lock, unless that means waiting.
func (m *RWMutex) TryRLock() bool { return m.waiters.Load() == 0 && m.tryRead() }

// Lock takes the write lock.
func (m *RWMutex) Lock() {
	if !m.TryLock() {
		m.wait(m.tryWrite)
	}
}

// RLock takes the read lock.
func (m *RWMutex) RLock() {
	if !m.TryRLock() {
		m.wait(m.tryRead)
	}
}

// Unlock gives up the write lock.
func (m *RWMutex) Unlock() { m.release(writer) }

// RUnlock gives up the read lock.
func (m *RWMutex) RUnlock() { m.release(1) }

func (m *RWMutex) tryWrite() bool { return m.holders.CompareAndSwap(0, writer) }

func (m *RWMutex) tryRead() bool {
	for n := m.holders.Load(); n != writer; n = m.holders.Load() {
		if m.holders.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

func (m *RWMutex) release(share int32) {
	if m.holders.Add(-share) == 0 && m.waiters.Load() > 0 {
		select {
		case <-m.sleeping:
		default:
		}
	}
}

func (m *RWMutex) wait(try func() bool) {
	m.once.Do(func() { m.first, m.sleeping = make(chan struct{}, 1), make(chan struct{}, 1) })
	m.waiters.Add(1)
	defer m.waiters.Add(-1)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if Possible() {
		go cancelOnRequest(ctx, cancel)
	}
	send(ctx, m.first)
	defer func() { <-m.first }()
	for !try() {
		send(ctx, m.sleeping)
	}
}

func send(ctx context.Context, c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	case <-ctx.Done():
		stop()
	}
}

const pollInterval = 10 * time.Millisecond

func cancelOnRequest(ctx context.Context, cancel func()) {
	for ctx.Err() == nil {
		if time.Sleep(pollInterval); word.Load()&Requested != 0 {
			cancel()
		}
	}
}
