package interrupt

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// RWMutex is a lock that a call can be stopped while waiting for. Waiters get it in order of arrival.
// A sync.RWMutex will not do: a writer cannot leave its queue, and bars new readers while it stands there.
type RWMutex struct {
	state atomic.Int32
	mutex sync.Mutex // guards queue and the bit queued
	queue []*waiter
}

// Mutex is the same, for a lock without readers.
type Mutex = RWMutex

// The state is the sum of the holders' shares, with the bit queued while anyone waits.
const (
	queued int32 = 1 << iota
	writer
	reader
)

type waiter struct {
	share    int32
	admitted chan struct{}
}

// TryLock takes the write lock, unless that means waiting.
func (m *RWMutex) TryLock() bool { return m.state.CompareAndSwap(0, writer) }

// TryRLock takes the read lock, unless that means waiting.
func (m *RWMutex) TryRLock() bool {
	for {
		state := m.state.Load()
		if state&(writer|queued) != 0 {
			return false
		}
		if m.state.CompareAndSwap(state, state+reader) {
			return true
		}
	}
}

// Lock takes the write lock.
func (m *RWMutex) Lock() {
	if !m.TryLock() {
		m.await(writer)
	}
}

// RLock takes the read lock.
func (m *RWMutex) RLock() {
	if !m.TryRLock() {
		m.await(reader)
	}
}

// Unlock gives up the write lock.
func (m *RWMutex) Unlock() { m.release(writer) }

// RUnlock gives up the read lock.
func (m *RWMutex) RUnlock() { m.release(reader) }

func (m *RWMutex) release(share int32) {
	if m.state.Add(-share) == queued {
		m.admit()
	}
}

// admit hands the lock to those at the head of the queue who can have it now.
func (m *RWMutex) admit() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for len(m.queue) > 0 {
		// While queued is set nobody else takes the lock, so what is free stays free.
		w, held := m.queue[0], m.state.Load()&^queued
		if held == writer || held != 0 && w.share == writer {
			return
		}
		m.state.Add(w.share)
		m.queue = slices.Delete(m.queue, 0, 1)
		close(w.admitted)
	}
	m.state.And(^queued)
}

const pollInterval = 10 * time.Millisecond

func (m *RWMutex) await(share int32) {
	w := &waiter{share, make(chan struct{})}
	m.mutex.Lock()
	m.queue = append(m.queue, w)
	m.state.Or(queued)
	m.mutex.Unlock()
	m.admit() // the holder may have left before it could see the bit
	if !Possible() {
		<-w.admitted
		return
	}
	for ticks := time.Tick(pollInterval); ; {
		select {
		case <-w.admitted:
			return
		case <-ticks:
			if due() && m.withdraw(w) {
				stop()
			}
		}
	}
}

// withdraw takes w out of the queue, unless it has the lock by now.
func (m *RWMutex) withdraw(w *waiter) bool {
	defer m.admit() // those behind it
	m.mutex.Lock()
	defer m.mutex.Unlock()
	i := slices.Index(m.queue, w)
	if i >= 0 {
		m.queue = slices.Delete(m.queue, i, i+1)
	}
	return i >= 0
}
