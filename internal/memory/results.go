package memory

import (
	"unsafe"

	"hyperdrone/internal/tensor"
	"hyperdrone/rltools"
)

// LargeResult is the number of elements from which CheckResults takes far less time than writing them.
const LargeResult = 1 << 24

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
		arrays = append(arrays, Bytes(t))
	}
	return CheckWritable(arrays...)
}

// Bytes views a tensor's memory, or returns nil if that is on a GPU.
func Bytes(t rltools.Tensor) []byte {
	if raw := tensor.Raw(t); raw.Place() == 0 {
		return unsafe.Slice((*byte)(raw.Data()), t.Len()*t.DType().Size())
	}
	return nil
}

// CheckWritable is CheckResults for any arrays.
func CheckWritable(arrays ...[]byte) error {
	bytes := 0
	for _, array := range arrays {
		bytes += len(array)
	}
	if bytes < large || bytes+tracked.atMost() <= available() {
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

// NewTensor returns zeros in host memory. If memory runs out, it panics as Aligned does.
func NewTensor(dtype rltools.DType, shape ...int) rltools.Tensor {
	n := 1
	for _, size := range shape {
		n *= size
	}
	if dtype == rltools.Float64 {
		return rltools.NewTensor(Aligned[float64](n), shape...)
	}
	return rltools.NewTensor(Aligned[float32](n), shape...)
}
