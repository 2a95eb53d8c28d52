package parallel

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// spinTime spans the gap between two products of one pass.
	spinTime = 100 * time.Microsecond
	// spinBurst is how many polls pass between looks at the clock or the scheduler.
	spinBurst = 2048
)

const (
	idle int32 = iota
	posted
	claimed
)

// worker is a goroutine and its mailbox. share and err belong to whoever claimed the work, and to
// the pool's holder while the state is idle.
type worker struct {
	state  atomic.Int32
	parked atomic.Bool
	wake   chan struct{}
	share  share
	err    error
	_      [64]byte // keeps the next mailbox off this one's cache line
}

func startWorker() *worker {
	w := &worker{wake: make(chan struct{}, 1)}
	go func() {
		for {
			if !w.spin() {
				w.park()
			}
			w.runIfUnclaimed()
		}
	}()
	return w
}

// spin reports whether work was posted within spinTime.
func (w *worker) spin() bool {
	for start := time.Now(); time.Since(start) < spinTime; {
		for range spinBurst {
			if w.state.Load() == posted {
				return true
			}
		}
	}
	return false
}

func (w *worker) park() {
	w.parked.Store(true)
	// Whoever clears the flag decides: if post did, it also sends.
	if w.state.Load() != posted || !w.parked.CompareAndSwap(true, false) {
		<-w.wake
	}
}

func (w *worker) post(s share) {
	w.share = s
	w.state.Store(posted)
	if w.parked.CompareAndSwap(true, false) {
		w.wake <- struct{}{}
	}
}

func (w *worker) runIfUnclaimed() {
	if w.state.CompareAndSwap(posted, claimed) {
		w.err = w.share.run()
		w.state.Store(idle)
	}
}

// collect waits for the posted work and empties the mailbox, which must not keep a model alive.
func (w *worker) collect() error {
	for polls := 1; w.state.Load() != idle; polls++ {
		if polls%(16*spinBurst) == 0 {
			runtime.Gosched() // the worker may be waiting for this processor
		}
	}
	err := w.err
	w.share, w.err = share{}, nil
	return err
}
