// Package parallel is a parallel-for for tasks of tens of microseconds, on one process-wide pool.
//
// Waking a goroutine takes as long as such a task, so workers spin for a moment before they park,
// and the caller takes back whatever no worker has started.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"

	"hyperdrone/internal/fault"
	"hyperdrone/internal/subnormal"
	"hyperdrone/rltools"
)

// MaxThreads is the largest argument of SetThreads.
const MaxThreads = 1024

// Task is work in independent parts.
type Task interface {
	Run(part int)
}

var (
	threads atomic.Int32 // 0 until set
	pool    struct {
		sync.Mutex // held for the whole of a For
		workers    []*worker
	}
)

// SetThreads limits the threads of one For, the caller's included.
func SetThreads(n int) { threads.Store(int32(n)) }

// Threads returns the limit, which unless it was set is the cores that the process may use.
func Threads() int {
	if n := threads.Load(); n > 0 {
		return int(n)
	}
	return defaultThreads()
}

// defaultThreads is fixed on first use, so that a run divides its work the same way throughout.
var defaultThreads = sync.OnceValue(func() int { return min(runtime.GOMAXPROCS(0), allowedCores(), MaxThreads) })

// For runs parts 0 to parts-1 of task and waits for them. If the pool is in use, the caller runs
// them all. A panic in a part comes back as an rltools.ErrInternal, and may leave other parts undone.
func For(parts int, task Task) error {
	team := min(parts, Threads())
	if team <= 1 || !pool.TryLock() {
		return share{task, 0, 1, parts, false}.run()
	}
	defer pool.Unlock()
	for len(pool.workers) < team-1 {
		pool.workers = append(pool.workers, startWorker())
	}
	// A part always goes to the same worker, whose cache may still hold its data.
	workers, flush := pool.workers[:team-1], subnormal.Flushing()
	for i, w := range workers {
		w.post(share{task, i + 1, team, parts, flush})
	}
	first := share{task, 0, team, parts, false}.run()
	for _, w := range workers {
		w.runIfUnclaimed()
	}
	for _, w := range workers {
		if err := w.collect(); first == nil {
			first = err
		}
	}
	return first
}

// share is the parts of a task that one thread runs.
type share struct {
	task             Task
	first, step, end int
	// flush gives a worker the caller's treatment of subnormal numbers.
	flush bool
}

func (s share) run() (err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	if s.flush {
		defer subnormal.Flush().Restore()
	}
	for part := s.first; part < s.end; part += s.step {
		s.task.Run(part)
	}
	return nil
}
