package parallel

import (
	"sync/atomic"
	"time"
)

const (
	// spinTime spans the gap between two products of one pass.
	spinTime = 100 * time.Microsecond
	// spinBurst is how many polls pass between checks of the clock and the scheduler.
	spinBurst = 4096
)

const (
	idle int32 = iota
	posted
	claimed
)

// worker is a goroutine and its mailbox. share and err belong to whoever claimed the work, and to
// the pool's holder while the state is idle.
type worker struct {
	state atomic.Int32
	// The worker waits for posted, and the pool's holder for idle.
	forWork, forResult waiter
	share              share
	err                error
	_                  [64]byte // keeps the next mailbox off this one's cache line
}

// waiter is where one goroutine waits for a state.
type waiter struct {
	parked atomic.Bool
	wake   chan struct{}
}

// await spins for a moment and then parks. The spinning yields to other processes, since one of
// them may be on the core that the awaited thread needs.
func (w *waiter) await(state *atomic.Int32, wanted int32) {
	for start := (time.Time{}); ; yieldCore() {
		for range spinBurst {
			if state.Load() == wanted {
				return
			}
		}
		if start.IsZero() {
			start = time.Now()
		} else if time.Since(start) > spinTime {
			break
		}
	}
	w.parked.Store(true)
	// Whoever clears the flag decides: if notify did, it also sends.
	if state.Load() != wanted || !w.parked.CompareAndSwap(true, false) {
		<-w.wake
	}
}

// notify is called after a change of the state. A late call may wake the next wait too soon.
func (w *waiter) notify() {
	if w.parked.Load() && w.parked.CompareAndSwap(true, false) {
		w.wake <- struct{}{}
	}
}

func startWorker() *worker {
	w := &worker{}
	w.forWork.wake, w.forResult.wake = make(chan struct{}, 1), make(chan struct{}, 1)
	go func() {
		for {
			w.forWork.await(&w.state, posted)
			w.runIfUnclaimed()
		}
	}()
	return w
}

func (w *worker) post(s share) {
	w.share = s
	w.state.Store(posted)
	w.forWork.notify()
}

func (w *worker) runIfUnclaimed() {
	if w.state.CompareAndSwap(posted, claimed) {
		w.err = w.share.run()
		w.state.Store(idle)
		w.forResult.notify()
	}
}

// collect waits for the posted work and empties the mailbox, which must not keep a model alive.
func (w *worker) collect() error {
	for w.state.Load() != idle {
		w.forResult.await(&w.state, idle)
	}
	err := w.err
	w.share, w.err = share{}, nil
	return err
}
