package memory

import (
	"fmt"
	"slices"
	"sync"
	"unsafe"
	"weak"
)

const (
	// Smaller blocks are written at once, which costs less than remembering them.
	smallestPromise = 1 << 20
	// slack is left for the rest of the process.
	slack = 32 << 20
)

// available returns how many more bytes the system can back with pages. Tests replace it.
var available = systemAvailable

// checkPages reports whether there are pages for bytes, and for all that earlier blocks have yet to use.
func checkPages(bytes int) error {
	free := available() - slack
	if bytes <= free-promised.atMost() {
		return nil
	}
	for _, b := range promised.alive() {
		free -= absent(b.start, b.used)
	}
	if bytes > free {
		return fmt.Errorf("%d MiB are available", max(free, 0)>>20)
	}
	return nil
}

// promised holds the large blocks. The system counts none of their pages as used before it is written.
var promised promises

type promises struct {
	mutex  sync.Mutex
	blocks []promise // dead ones too
	bytes  int
	kept   int // by the last pruning
}

type promise struct {
	block      weak.Pointer[byte]
	start      uintptr
	size, used int
}

func (p *promises) add(block []byte, used int) {
	if used < smallestPromise {
		clear(block)
		return
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	// Rarely, because following a weak pointer during a collection keeps the block for another.
	if len(p.blocks) > 2*p.kept+1024 {
		p.prune()
	}
	p.blocks = append(p.blocks, promise{weak.Make(&block[0]), uintptr(unsafe.Pointer(&block[0])), len(block), used})
	p.bytes += used
}

func (p *promises) prune() {
	p.blocks = slices.DeleteFunc(p.blocks, func(b promise) bool { return b.block.Value() == nil })
	p.bytes, p.kept = 0, len(p.blocks)
	for _, b := range p.blocks {
		p.bytes += b.used
	}
}

// atMost bounds the bytes in all blocks.
func (p *promises) atMost() int {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.bytes
}

func (p *promises) alive() []promise {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.prune()
	return slices.Clone(p.blocks)
}
