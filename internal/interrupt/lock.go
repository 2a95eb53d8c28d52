package interrupt

import (
	"sync"
	"time"
)

// Mutex is a sync.Mutex whose Lock can be interrupted.
type Mutex struct{ sync.Mutex }

// Lock takes the lock.
func (m *Mutex) Lock() {
	if !m.TryLock() {
		wait(&m.Mutex)
	}
}

// RWMutex is a sync.RWMutex whose Lock and RLock can be interrupted.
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

// wait has another goroutine wait for the lock. If the call is stopped, that goroutine still takes the lock, and
// releases it at once.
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
