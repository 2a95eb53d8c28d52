package memory

import (
	"unsafe"

	"hyperdrone/internal/room"
	"hyperdrone/rltools"
)

// LargeResult is the number of elements from which asking for pages costs nothing beside writing them.
const LargeResult = 1 << 24

func init() { room.Check, room.CheckWritable = Check[byte], checkWritable }

// CheckResults returns an rltools.ErrMemory unless all of a caller's tensors on the host can be
// written. The system grants a new array without having its pages.
func CheckResults(tensors ...rltools.Tensor) error {
	elements := 0
	for i := range tensors {
		elements += tensors[i].Len()
	}
	if elements < LargeResult {
		return nil
	}
	arrays := make([][]byte, 0, 64) // on the stack, and enough for a model's inputs
	for _, t := range tensors {
		arrays = append(arrays, asBytes(t.Float32()), asBytes(t.Float64()))
	}
	return checkWritable(arrays...)
}

func asBytes[T rltools.Float](x []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(x))), len(x)*int(unsafe.Sizeof(*new(T))))
}

func checkWritable(arrays ...[]byte) error {
	bytes := 0
	for _, array := range arrays {
		bytes += len(array)
	}
	if bytes < large || bytes+promised.atMost() <= available() {
		return nil
	}
	asking.Lock()
	defer asking.Unlock()
	bytes = 0
	for _, array := range arrays {
		bytes += absent(uintptr(unsafe.Pointer(unsafe.SliceData(array))), len(array))
	}
	if bytes < large {
		return nil
	}
	return ask(bytes, func(int) error { return nil })
}
