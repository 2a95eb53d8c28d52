package rltools

import (
	"fmt"
	"math"
	"slices"
	"unsafe"

	"hyperdrone/internal/tensor"
)

// DType is the type of a tensor's elements.
type DType uint8

// The element types.
const (
	Float32 DType = iota
	Float64
)

var dtypes = enum[DType]{"dtype", []string{"float32", "float64"}}

// String returns the name used in Python and in files.
func (d DType) String() string { return dtypes.name(d) }

// MarshalText implements encoding.TextMarshaler.
func (d DType) MarshalText() ([]byte, error) { return dtypes.marshal(d) }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *DType) UnmarshalText(text []byte) error { return dtypes.unmarshal(d, text) }

// Size returns the size of one element in bytes.
func (d DType) Size() int {
	if d == Float64 {
		return 8
	}
	return 4
}

// Float is the set of element types.
type Float interface{ float32 | float64 }

// Tensor is a row-major view of a Go slice or, from package cuda, of a GPU's memory.
// The zero Tensor stands for "not given".
type Tensor tensor.Raw

// NewTensor wraps data as a tensor of the given shape, copying neither. If the shape does not match
// the length, the call that receives the tensor returns an error.
func NewTensor[T Float](data []T, shape ...int) Tensor {
	return Tensor(tensor.New(unsafe.Pointer(unsafe.SliceData(data)), len(data), shape, uint8(unsafe.Sizeof(T(0))/8), 0))
}

// Zeros returns a new tensor of the given shape. If the shape is negative or too large, the tensor
// is empty, and the call that receives it returns an error.
func Zeros[T Float](shape ...int) Tensor {
	length := 1
	for _, size := range shape {
		if size < 0 || size > 0 && length > math.MaxInt/8/size {
			size = 0
		}
		length *= size
	}
	return NewTensor(make([]T, length), slices.Clone(shape)...)
}

// String gives the dtype and the shape, such as "float32[8 22]", and no elements.
func (t Tensor) String() string {
	if t.IsZero() {
		return "no tensor"
	}
	return fmt.Sprintf("%s%v", t.DType(), t.Shape())
}

// Shape returns the size of each axis.
func (t Tensor) Shape() []int { return tensor.Raw(t).Shape() }

// DType returns the type of the elements.
func (t Tensor) DType() DType { return DType(tensor.Raw(t).DType()) }

// Len returns the number of elements.
func (t Tensor) Len() int { return tensor.Raw(t).Len() }

// IsZero reports whether t is the zero Tensor.
func (t Tensor) IsZero() bool { return tensor.Raw(t).IsZero() }

// Float32 returns the elements without copying them, or nil if they are not float32 or are on a GPU.
func (t Tensor) Float32() []float32 {
	if t.DType() != Float32 || tensor.Raw(t).Place() != 0 {
		return nil
	}
	return unsafe.Slice((*float32)(tensor.Raw(t).Data()), t.Len())
}

// Float64 returns the elements without copying them, or nil if they are not float64.
func (t Tensor) Float64() []float64 {
	if t.DType() != Float64 {
		return nil
	}
	return unsafe.Slice((*float64)(tensor.Raw(t).Data()), t.Len())
}
