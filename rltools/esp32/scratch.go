package esp32

import (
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
}

// String returns the buffer's address in C. It goes by name, since offsets are chosen last.
func (b *buffer) String() string { return b.member + " + " + b.name }

// place chooses the offsets and returns the elements that they span, for buffers of one arena. Largest first, each buffer takes
// the lowest gap between those that are alive at the same time.
func place(buffers []*buffer) (size int) {
	bySize := slices.Clone(buffers)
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
	return size
}
