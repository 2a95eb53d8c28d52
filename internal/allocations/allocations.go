// Package allocations is for tests. It finds what a function allocates on the Go heap.
//
// testing.AllocsPerRun counts the whole process's allocations, those of the runtime's own goroutines too,
// and rounds its average down, which hides an occasional one. This package reads the heap profile instead.
package allocations

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"unsafe"
)

// stack holds the innermost calls that led to an allocation.
type stack = [len(runtime.MemProfileRecord{}.Stack0)]uintptr

// Of calls f once to warm it up, and then runs times. It returns the call stack of each allocation in those runs,
// by f itself or by the pool of threads. Go records objects below 16 bytes by the block of 16 that they share.
//
// Like testing.AllocsPerRun, it sets GOMAXPROCS to 1 meanwhile, and is not for parallel tests.
func Of(runs int, f func()) (stacks []string) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	defer func(rate int) { runtime.MemProfileRate = rate }(runtime.MemProfileRate)
	runtime.MemProfileRate = 0
	before := profile()
	f()
	fillTinyBlock()
	record(runs, f)
	for s, count := range profile() {
		if count -= before[s]; count > 0 {
			if text, counts := describe(s); counts {
				stacks = append(stacks, slices.Repeat([]string{text}, count)...)
			}
		}
	}
	return stacks
}

var filler *byte

// fillTinyBlock uses up the block of 16 bytes in which Go packs small objects. One that fitted there would not be recorded.
func fillTinyBlock() {
	const size = 16
	for range size {
		if filler = new(byte); uintptr(unsafe.Pointer(filler))%size == size-1 {
			return
		}
	}
}

// record is found by its name in the stacks.
func record(runs int, f func()) {
	runtime.MemProfileRate = 1
	defer func() { runtime.MemProfileRate = 0 }()
	for range runs {
		f()
	}
}

// profile returns the number of allocations recorded so far for each stack.
func profile() map[stack]int {
	runtime.GC() // The profile is as of the last collection.
	var records []runtime.MemProfileRecord
	n, complete := runtime.MemProfile(nil, true)
	for !complete {
		records = make([]runtime.MemProfileRecord, n)
		n, complete = runtime.MemProfile(records, true)
	}
	counts := make(map[stack]int, n)
	for _, r := range records[:n] {
		counts[r.Stack0] += int(r.AllocObjects)
	}
	return counts
}

// scheduler lists where Go allocates for itself on any goroutine's stack: to start a thread, and to make one wait.
var scheduler = []string{"runtime.allocm", "runtime.acquireSudog", "runtime.(*timers).addHeap"}

// describe returns a stack as text, and whether its allocations count.
func describe(s stack) (text string, counts bool) {
	depth := slices.Index(s[:], 0)
	if depth < 0 { // Its outer calls are cut off, and none of the runtime's goroutines goes so deep.
		depth, counts = len(s), true
	}
	frames := runtime.CallersFrames(s[:depth])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if slices.Contains(scheduler, frame.Function) {
			return "", false
		}
		counts = counts || frame.Function == "hyperdrone/internal/allocations.record" ||
			strings.HasPrefix(frame.Function, "hyperdrone/internal/parallel.")
		text += fmt.Sprintf("%s:%d\n", frame.Function, frame.Line)
	}
	return text, counts
}
