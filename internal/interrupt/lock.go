package interrupt

import (
	"sync"
	"time"
)

// Mutex is a sync.Mutex that a call can be stopped while waiting for.
type Mutex struct{ sync.Mutex }

// Lock takes the lock.
func (m *Mutex) Lock() {
	if !m.TryLock() {
		wait(&m.Mutex)
	}
}

// RWMutex is the same for a sync.RWMutex.
type RWMutex struct{ sync.RWMutex }

// Lock takes the write lock.
func (m *RWMutex) Lock() {
	if !m.TryLock() {
		wait(&m.RWMutex)
	}
}

// RLock takes the read lock.
func (m *RWMutex) RLock() {
	if !m.TryRLock() {
		wait(m.RLocker())
	}
}

const pollInterval = 10 * time.Millisecond

// wait has a goroutine queue for the lock. If the call is stopped, that keeps its place and then gives the lock back.
func wait(lock sync.Locker) {
	if !Possible() {
		lock.Lock()
		return
	}
	taken, left := make(chan struct{}), make(chan struct{})
	defer close(left)
	go func() {
		lock.Lock()
		select {
		case taken <- struct{}{}:
		case <-left:
			lock.Unlock()
		}
	}()
	for {
		select {
		case <-taken:
			return
		case <-time.After(pollInterval):
			Poll()
		}
	}
}
