package backend

import (
	"unsafe"

	"hyperdrone/rltools"
)

// Alignment is a number of elements that fills a multiple of 64 bytes in any dtype.
const Alignment = 16

// Align rounds a number of elements up to a multiple of Alignment.
func Align(n int) int { return (n + Alignment - 1) &^ (Alignment - 1) }

// Buffer is a contiguous range of elements in a device's memory. Only the device may access them.
// An empty Buffer stands for an optional operand that is left out.
type Buffer struct {
	base unsafe.Pointer
	// extent is twice the length, plus the dtype. Two words keep the operations' arguments small,
	// and copying those is a large part of a batch-1 call.
	extent int
}

// Wrap views host memory as a Buffer.
func Wrap[T rltools.Float](data []T) Buffer {
	return Buffer{unsafe.Pointer(unsafe.SliceData(data)), len(data)<<1 | int(unsafe.Sizeof(T(0))/8)}
}

// Remote views n float32 at an address in a GPU's memory.
func Remote(address uintptr, n int) Buffer {
	return Buffer{*(*unsafe.Pointer)(unsafe.Pointer(&address)), n << 1}
}

// Address returns where b starts, or 0 if it is empty.
func (b Buffer) Address() uintptr {
	if b.Empty() {
		return 0
	}
	return uintptr(b.base)
}

// Host returns the elements of a Buffer that is in host memory and holds T.
func Host[T rltools.Float](b Buffer) []T {
	if !b.Empty() && b.extent&1 != int(unsafe.Sizeof(T(0))/8) {
		panic("backend: buffer of another dtype")
	}
	return unsafe.Slice((*T)(b.base), b.Len())
}

// First is Host for a kernel that takes a pointer to n elements. It costs far less than a slice.
func First[T rltools.Float](b Buffer, n int) *T {
	if b.Len() < n || b.extent&1 != int(unsafe.Sizeof(T(0))/8) {
		panic("backend: buffer too short, or of another dtype")
	}
	return (*T)(b.base)
}

// Len returns the number of elements.
func (b Buffer) Len() int { return b.extent >> 1 }

// Empty reports whether b has no elements.
func (b Buffer) Empty() bool { return b.extent < 2 }

func (b Buffer) bytes(n int) int { return n << (2 + b.extent&1) }

// Slice returns n elements from offset on.
func (b Buffer) Slice(offset, n int) Buffer {
	if offset|n < 0 || offset > b.Len()-n {
		panic("backend: slice beyond its buffer")
	}
	if n == 0 {
		return Buffer{}
	}
	return Buffer{unsafe.Add(b.base, b.bytes(offset)), n<<1 | b.extent&1}
}

// Block returns the i-th block of n elements. The blocks of an empty Buffer are empty.
func (b Buffer) Block(i, n int) Buffer {
	if b.Empty() {
		return b
	}
	return b.Slice(i*n, n)
}

// Overlaps reports whether two buffers share memory.
func (b Buffer) Overlaps(other Buffer) bool {
	gap := int(uintptr(other.base) - uintptr(b.base))
	return gap < b.bytes(b.Len()) && -gap < other.bytes(other.Len()) && min(b.extent, other.extent) > 1
}
