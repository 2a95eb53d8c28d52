package esp32

import (
	"cmp"
	"math"
	"slices"
)

// untilCommit is the last use of a buffer that must outlive every layer.
const untilCommit = math.MaxInt

// arena is an array of scratch in the state. Each type has its own, since C does not let one array
// be read as two.
type arena struct {
	member, cType string
	elementBytes  int
}

var floats = arena{"scratch", "float", wordBytes}

// buffer is a run of scratch that is needed from node first to node last.
type buffer struct {
	arena
	name        string
	size        int
	first, last int
	offset      int
	// isInput marks the room for the self-test's input, which stands for the caller's in a step.
	isInput bool
	// within is set for a buffer that has no memory of its own, but lies start elements into another.
	within *buffer
	start  int
}

// owner returns the buffer whose memory b uses.
func (b *buffer) owner() *buffer { return cmp.Or(b.within, b) }

// placeIn makes b a name for other's elements from start on.
func (b *buffer) placeIn(other *buffer, start int) {
	b.within, b.start = other.owner(), other.start+start
}

// keepUntil moves the last use of b's memory to a node, unless it is later already.
func (b *buffer) keepUntil(node int) { b.owner().last = max(b.owner().last, node) }

// String returns the buffer's address in C. It goes by name, since offsets are chosen last.
func (b *buffer) String() string {
	if b.within != nil && b.within.isInput {
		return plus("input", b.start)
	}
	return b.member + " + " + b.name
}

// place chooses the offsets and returns the elements that they span, for buffers of one arena.
// Largest first, each buffer takes the lowest gap between those that are alive at the same time.
func place(buffers []*buffer) (size int) {
	bySize := slices.DeleteFunc(slices.Clone(buffers), func(b *buffer) bool { return b.within != nil })
	slices.SortStableFunc(bySize, func(a, b *buffer) int { return b.size - a.size })
	var placed []*buffer // by offset
	for _, b := range bySize {
		for _, other := range placed {
			together := b.first <= other.last && other.first <= b.last
			if together && other.offset < b.offset+b.size {
				b.offset = max(b.offset, other.offset+other.size)
			}
		}
		i, _ := slices.BinarySearchFunc(placed, b, func(a, b *buffer) int { return a.offset - b.offset })
		placed = slices.Insert(placed, i, b)
		size = max(size, b.offset+b.size)
	}
	for _, b := range buffers {
		b.offset = b.owner().offset + b.start
	}
	return size
}
