package memory

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// RLIMIT_AS, RLIMIT_DATA and strict overcommit count address space, whether or not it is written. Go never
// returns any, so what it has freed still counts. A request can be met from new addresses or from a hole in
// Go's heap.

const (
	// Go reserves its heap in aligned arenas of 64 MiB, so it may ask the system for this much more.
	headroom = 128 << 20
	// reserve stays free in a heap that cannot grow, for unchecked small objects and for garbage.
	// Go does not collect when it runs out: it ends the process.
	reserve = 48 << 20
	// holeMargin covers the unwritten pages of small objects at a hole's ends.
	holeMargin = 2 << 20
	// padding lets the hole that a freed block leaves fit another of its size, despite that margin and
	// huge pages.
	padding = 8 << 20
)

var errAddresses = errors.New("the process has reached its limit (ulimit -v or -d, or the system's on overcommit)")

// setAside is a block that is never written. It puts the reserve into the heap while the heap can still
// grow, so that what fitted once fits again. It is guarded by the mutex asking.
var setAside []byte

// checkAddresses reports whether Go can make one block, and how many bytes to add to it.
func checkAddresses(bytes int) (spare int, err error) {
	if bytes >= 2*padding && limited() {
		spare = padding
	}
	if canGrow(bytes + spare) {
		return spare, nil
	}
	if hole := largestHole(); hole >= bytes {
		return min(spare, hole-bytes), nil
	}
	return 0, errAddresses
}

func checkAddressesOfPieces(bytes int) error {
	if canGrow(bytes) {
		return nil
	}
	if rest := bytes - largestHole(); rest <= 0 || granted(rest+headroom) {
		return nil
	}
	return errAddresses
}

// canGrow reports whether Go's heap can grow by that much, and sets the reserve aside if there is room for both.
func canGrow(bytes int) bool {
	const size = reserve + 2*padding
	if setAside == nil && limited() && granted(bytes+size+headroom) {
		setAside = make([]byte, size)
		return true
	}
	return granted(bytes + headroom)
}

// granted asks the system for addresses and gives them back untouched.
func granted(bytes int) bool {
	block, err := unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	return err == nil && unix.Munmap(block) == nil
}

func limited() bool {
	for _, resource := range []int{unix.RLIMIT_AS, unix.RLIMIT_DATA} {
		var limit unix.Rlimit
		if unix.Getrlimit(resource, &limit) == nil && limit.Cur != unix.RLIM_INFINITY {
			return true
		}
	}
	mode, _ := os.ReadFile("/proc/sys/vm/overcommit_memory")
	return strings.HasPrefix(string(mode), "2")
}

// largestHole returns the size of a block that fits into Go's heap as it is, and leaves the reserve. Go does not
// say where its free pages are, but once it has released them, they are the non-resident pages outside our own
// blocks.
func largestHole() int {
	if setAside != nil {
		setAside = nil
		debug.FreeOSMemory()
	}
	blocks := tracked.alive()
	slices.SortFunc(blocks, func(a, b trackedBlock) int { return cmp.Compare(a.start, b.start) })
	start, end := heap()
	largest, run := 0, 0
	eachPage(start, int(end-start), func(address uintptr, size int, resident bool) {
		for len(blocks) > 0 && blocks[0].start+uintptr(blocks[0].size) <= address {
			blocks = blocks[1:]
		}
		if run += size; resident || len(blocks) > 0 && blocks[0].start <= address {
			run = 0
		}
		largest = max(largest, run)
	})
	released := []metrics.Sample{{Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(released)
	return max(min(largest, int(released[0].Value.Uint64())-reserve)-holeMargin, 0)
}

// heap returns the adjoining writable mappings around an object on Go's heap.
func heap() (start, end uintptr) {
	maps, _ := os.ReadFile("/proc/self/maps")
	inside := uintptr(unsafe.Pointer(unsafe.SliceData(maps)))
	for line := range strings.Lines(string(maps)) {
		var from, to uintptr
		if _, err := fmt.Sscanf(line, "%x-%x rw-p 00000000 00:00 0", &from, &to); err != nil {
			continue
		}
		if from != end {
			if end > inside {
				break
			}
			start = from
		}
		end = to
	}
	if inside < start || inside >= end {
		return 0, 0
	}
	return start, end
}
