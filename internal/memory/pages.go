package memory

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"
	"weak"
)

const (
	// Smaller blocks are written at once, which costs less than remembering them.
	smallestTracked = 1 << 20
	// slack is left for the rest of the process.
	slack = 32 << 20
)

// available returns how many more bytes the system can back with pages. Tests replace it.
var available = systemAvailable

// checkPages reports whether there are pages for bytes, and for the parts of earlier blocks that are not
// written yet.
func checkPages(bytes int) error {
	free := available() - slack
	if bytes <= free-tracked.atMost() {
		return nil
	}
	for _, b := range tracked.alive() {
		free -= absent(b.start, b.used)
	}
	if bytes > free {
		return fmt.Errorf("%d MiB are available", max(free, 0)>>20)
	}
	return nil
}

// tracked holds the large blocks, because the system counts none of their pages as used before it is written.
var tracked blockList

type blockList struct {
	mutex  sync.Mutex
	blocks []trackedBlock // freed ones too, until the next pruning
	bytes  atomic.Int64   // in all of those
	kept   int            // by the last pruning
}

type trackedBlock struct {
	block      weak.Pointer[byte]
	start      uintptr
	size, used int
}

func (l *blockList) add(block []byte, used int) {
	if used < smallestTracked {
		clear(block)
		return
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	// Pruning is rare, because following a weak pointer during a collection keeps the block alive until
	// the next one.
	if len(l.blocks) > 2*l.kept+1024 {
		l.prune()
	}
	l.blocks = append(l.blocks, trackedBlock{weak.Make(&block[0]), uintptr(unsafe.Pointer(&block[0])), len(block), used})
	l.bytes.Add(int64(used))
}

func (l *blockList) prune() {
	l.blocks = slices.DeleteFunc(l.blocks, func(b trackedBlock) bool {
		freed := b.block.Value() == nil
		if freed {
			l.bytes.Add(-int64(b.used))
		}
		return freed
	})
	l.kept = len(l.blocks)
}

// atMost bounds the bytes in all live blocks.
func (l *blockList) atMost() int { return int(l.bytes.Load()) }

func (l *blockList) alive() []trackedBlock {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.prune()
	return slices.Clone(l.blocks)
}
