package interrupt

import (
	"sync"
	"time"
)

// RWMutex is a sync.RWMutex that a call can be stopped while waiting for.
type RWMutex struct{ sync.RWMutex }

// Lock takes the write lock.
func (m *RWMutex) Lock() {
	if !m.TryLock() {
		await(&m.RWMutex)
	}
}

// RLock takes the read lock.
func (m *RWMutex) RLock() {
	if !m.TryRLock() {
		await(m.RLocker())
	}
}

// Mutex is the same for a sync.Mutex.
type Mutex struct{ sync.Mutex }

// Lock takes the lock.
func (m *Mutex) Lock() {
	if !m.TryLock() {
		await(&m.Mutex)
	}
}

const pollInterval = 10 * time.Millisecond

// await has another goroutine queue for the lock, as trying again and again could starve.
func await(lock sync.Locker) {
	if !Possible() {
		lock.Lock()
		return
	}
	taken, gone := make(chan struct{}), make(chan struct{})
	defer close(gone)
	go func() {
		lock.Lock()
		select {
		case taken <- struct{}{}:
		case <-gone:
			lock.Unlock()
		}
	}()
	for ticks := time.Tick(pollInterval); ; Poll() {
		select {
		case <-taken:
			return
		case <-ticks:
		}
	}
}
