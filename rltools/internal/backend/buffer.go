package backend

import (
	"unsafe"

	"hyperdrone/rltools"
)

// Alignment is the number of elements that keeps a buffer on a 64-byte boundary in any dtype.
const Alignment = 16

// Align rounds a number of elements up to a multiple of Alignment.
func Align(n int) int { return (n + Alignment - 1) &^ (Alignment - 1) }

// Buffer is a run of elements in a device's memory. Only the device may look inside it.
// An empty Buffer stands for an optional operand that is left out.
type Buffer struct {
	base   unsafe.Pointer
	length int
	size   int
}

// Wrap views host memory as a Buffer.
func Wrap[T rltools.Float](data []T) Buffer {
	return Buffer{unsafe.Pointer(unsafe.SliceData(data)), len(data), int(unsafe.Sizeof(T(0)))}
}

// Borrow views a tensor's memory as a Buffer.
func Borrow(t rltools.Tensor) Buffer {
	if t.DType() == rltools.Float64 {
		return Wrap(t.Float64())
	}
	return Wrap(t.Float32())
}

// Host returns the elements of a Buffer that lies in host memory and holds T.
func Host[T rltools.Float](b Buffer) []T {
	if b.length > 0 && b.size != int(unsafe.Sizeof(T(0))) {
		panic("backend: buffer of another dtype")
	}
	return unsafe.Slice((*T)(b.base), b.length)
}

// Len returns the number of elements.
func (b Buffer) Len() int { return b.length }

// Empty reports whether b has no elements.
func (b Buffer) Empty() bool { return b.length == 0 }

// Slice returns n elements from offset on.
func (b Buffer) Slice(offset, n int) Buffer {
	if offset < 0 || n < 0 || offset > b.length-n {
		panic("backend: slice beyond its buffer")
	}
	if n == 0 {
		return Buffer{}
	}
	return Buffer{unsafe.Add(b.base, offset*b.size), n, b.size}
}

// Block returns the i-th run of n elements. The blocks of an empty Buffer are empty.
func (b Buffer) Block(i, n int) Buffer {
	if b.length == 0 {
		return b
	}
	return b.Slice(i*n, n)
}

// Overlaps reports whether two buffers share memory.
func (b Buffer) Overlaps(other Buffer) bool {
	return b.length > 0 && other.length > 0 &&
		uintptr(b.base) < uintptr(other.base)+uintptr(other.length*other.size) &&
		uintptr(other.base) < uintptr(b.base)+uintptr(b.length*b.size)
}
