// Package interrupt lets the program that hosts the core stop one call, as Python does on Ctrl-C.
//
// The host watches a call by setting bits in a word, which a signal handler can do. The call polls
// that word and stops with a panic, so code polls only where its callers can undo what it has done.
// Without a host, nothing ever stops.
package interrupt

import (
	"iter"
	"slices"
	"sync/atomic"
)

// The bits of the word. The others are the host's.
const (
	// Watched is set for the length of a call that may be stopped.
	Watched = 1 << iota
	// Tentative says that the host may repeat the call, so stopping must leave no trace.
	Tentative
	// Requested asks the call to stop.
	Requested
	// Stopped is set by a call that has stopped. Its result and its error are then meaningless.
	Stopped
)

var (
	word     = new(atomic.Uint32)
	isCaller func() bool
)

// Connect installs the host's word, and must come before any call. caller reports whether the
// goroutine runs the watched call.
func Connect(state *atomic.Uint32, caller func() bool) { word, isCaller = state, caller }

// Possible reports whether this goroutine's call may be stopped.
func Possible() bool { return word.Load()&Watched != 0 && isCaller() }

// Final reports whether a stopped call would not be repeated. It is meaningful only if Possible is true.
func Final() bool { return word.Load()&Tentative == 0 }

// Poll stops this goroutine's call, if that was asked for.
func Poll() {
	if word.Load()&Requested != 0 && Possible() {
		stop()
	}
}

//go:noinline
func stop() {
	word.Or(Stopped)
	panic("interrupted")
}

// Watch is Poll for work that several goroutines share. A nil one never stops.
type Watch struct{ on bool }

// Set says whether the work from now on belongs to a call that may be stopped.
func (w *Watch) Set(on bool) { w.on = on }

// Poll stops the work, if that was asked for. It is cheap enough to call before every kernel.
func (w *Watch) Poll() {
	if word.Load()&Requested != 0 && w != nil && w.on {
		stop()
	}
}

// pieceElements is how many elements a slow disk handles in a fraction of a second.
const pieceElements = 4 << 20

// Pieces yields a long slice in parts, and polls before each.
func Pieces[T any](s []T) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for piece := range slices.Chunk(s, pieceElements) {
			if Poll(); !yield(piece) {
				return
			}
		}
	}
}
