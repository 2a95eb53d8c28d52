// Package memory makes aligned slices on the Go heap, or returns an error. Without these checks, Go
// ends the process when the system denies it memory, and the system ends it after granting more
// pages than it has.
package memory

import (
	"math"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"unsafe"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
)

const (
	alignment = 64
	// The system is asked once for every so many bytes, so that small requests stay cheap and still add up.
	large = 4 << 20
	// overhead stands for the unchecked objects around a request, such as a model's graph.
	overhead = 8 << 10
)

// Element is what a slice from this package can hold.
type Element interface {
	rltools.Float | byte | bool | int
}

var (
	// asking is held from a look at the system until the block exists, so that threads see each other's.
	asking    sync.Mutex
	unchecked atomic.Int64
)

// Make returns n zeros that start on a 64-byte boundary, or an rltools.ErrMemory.
func Make[T Element](n int) ([]T, error) {
	bytes, err := bytesOf[T](n)
	if err != nil {
		return nil, err
	}
	spare := 0
	if due(bytes) {
		asking.Lock()
		defer asking.Unlock()
		if err := ask(bytes, func(bytes int) (err error) { spare, err = checkAddresses(bytes); return err }); err != nil {
			return nil, err
		}
	}
	block := make([]byte, bytes+alignment+spare)
	start := unsafe.Pointer(&block[0])
	if bytes >= large {
		preferHugePages(block[:bytes])
	}
	tracked.add(block, bytes)
	return unsafe.Slice((*T)(unsafe.Add(start, -uintptr(start)%alignment)), n), nil
}

// Aligned is Make for code that returns no error. It unwinds to the caller's fault.Recover instead.
func Aligned[T Element](n int) []T {
	block, err := Make[T](n)
	if err != nil {
		fault.Abandon(err)
	}
	return block
}

// Release lets the system take back the pages of a part of a block, whose contents become undefined.
// They return when it is next written.
func Release[T rltools.Float](part []T) {
	releasePages(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(part))), len(part)*int(unsafe.Sizeof(T(0)))))
}

// IsAligned reports whether p is on a 64-byte boundary.
func IsAligned[T rltools.Float](p *T) bool { return uintptr(unsafe.Pointer(p))%alignment == 0 }

// Check returns an rltools.ErrMemory unless n elements can be allocated, in several pieces. It is
// for work that allocates by other means than Make, or that must not fail halfway.
func Check[T Element](n int) error {
	bytes, err := bytesOf[T](n)
	if err != nil || !due(bytes) {
		return err
	}
	asking.Lock()
	defer asking.Unlock()
	return ask(bytes, checkAddressesOfPieces)
}

func bytesOf[T Element](n int) (int, error) {
	size := int(unsafe.Sizeof(*new(T)))
	if n < 0 || n > math.MaxInt/4/size {
		return 0, fault.New(rltools.ErrMemory, "cannot allocate %d elements of %d bytes", n, size)
	}
	return n * size, nil
}

// due counts a request, and reports whether it is time to ask the system.
func due(bytes int) bool { return bytes >= large || unchecked.Add(int64(bytes+overhead)) >= large }

// ask refuses only if collecting the garbage does not help.
func ask(bytes int, addresses func(bytes int) error) error {
	check := func() error {
		if err := checkPages(bytes + large); err != nil {
			return err
		}
		return addresses(max(bytes, large))
	}
	if check() != nil {
		debug.FreeOSMemory()
		if err := check(); err != nil {
			return fault.New(rltools.ErrMemory, "cannot allocate %d MiB of memory: %w", (bytes+1<<20-1)>>20, err)
		}
	}
	unchecked.Store(0)
	return nil
}
