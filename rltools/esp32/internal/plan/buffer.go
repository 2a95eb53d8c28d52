package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"hyperdrone/rltools/esp32/internal/csyntax"
)

// UntilCommit is the last use of a buffer that must outlive every layer.
const UntilCommit = math.MaxInt

// Arena is an array of scratch in the state. Each type has its own, since C does not let one array be read as two.
type Arena struct {
	Member, CType string
	ElementBytes  int
}

// Floats holds every value between layers.
var Floats = Arena{"scratch", "float", 4}

// Buffer is a run of scratch that is needed from node first to node last.
type Buffer struct {
	Arena
	Name string
	Size int
	// Offset is its place in the arena, once that is chosen.
	Offset int
	// IsView marks a node's output that is a part of its input, and InPlace one that overwrites an input.
	IsView, InPlace bool

	first, last int
	// within is set for a buffer that has no memory of its own, but lies start elements into another.
	within *Buffer
	start  int
	// callers says that it is a part of the caller's input, wherever that lies.
	callers bool
	// behind is set for a strip's output that starts where this does, and grows over the rows that have been read.
	behind *Buffer
	// address, if set, is how the C finds a row in a strip.
	address string
}

// owner returns the buffer whose memory b uses.
func (b *Buffer) owner() *Buffer { return cmp.Or(b.within, b) }

// placeIn makes b a name for other's elements from start on.
func (b *Buffer) placeIn(other *Buffer, start int) {
	b.within, b.start, b.callers = other.owner(), other.start+start, other.callers
}

// KeepUntil moves the last use of b's memory to a node, unless it is later already.
func (b *Buffer) KeepUntil(node int) { b.owner().last = max(b.owner().last, node) }

// String returns the buffer's address in C. It goes by name, since offsets are chosen last.
func (b *Buffer) String() string {
	switch {
	case b.address != "":
		return b.address
	case b.callers:
		return csyntax.Plus("input", b.start)
	}
	return b.Member + " + " + b.Name
}

// Row returns one of b's rows of size elements. index is an expression in C.
func (b *Buffer) Row(index string, size int) *Buffer {
	return &Buffer{Arena: b.Arena, Size: size, InPlace: b.InPlace, address: fmt.Sprintf("%s + %s * %d", b, index, size)}
}

func (b *Buffer) meets(other *Buffer) bool {
	return b != nil && (b.first <= other.last && other.first <= b.last || b.behind.meets(other))
}

// place chooses the offsets and returns the elements that they span, for buffers of one arena. In the order
// given, each buffer takes the lowest gap between those that are alive at the same time.
func place(buffers []*Buffer) (size int) {
	var placed []*Buffer // by offset
	follows := map[*Buffer]bool{}
	for _, b := range buffers {
		follows[b.behind], b.Offset = true, 0
	}
	for _, b := range buffers {
		if b.within != nil || follows[b] {
			continue
		}
		for _, other := range placed {
			if b.meets(other) && other.Offset < b.Offset+b.Size {
				b.Offset = max(b.Offset, other.Offset+other.Size)
			}
		}
		i, _ := slices.BinarySearchFunc(placed, b, func(a, b *Buffer) int { return a.Offset - b.Offset })
		for next := b; next != nil; next = next.behind {
			next.Offset, placed = b.Offset, slices.Insert(placed, i, next)
		}
		size = max(size, b.Offset+b.Size)
	}
	for _, b := range buffers {
		b.Offset = b.owner().Offset + b.start
	}
	return size
}
