// Package raw converts between tensors and the row-major, little-endian bytes that files hold.
package raw

import (
	"encoding/binary"
	"fmt"
	"math"
	"unsafe"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
)

// littleEndian says that numbers have the same byte order in memory as in files, which avoids a copy.
var littleEndian = binary.NativeEndian.Uint16([]byte{1, 0}) == 1

// Decode turns data into a tensor, which may share its memory. It allocates nothing unless data has
// exactly the shape's size.
func Decode(dtype rltools.DType, shape []int, data []byte) (rltools.Tensor, error) {
	if len(shape) > graph.MaxRank {
		return rltools.Tensor{}, fmt.Errorf("%d axes exceed the limit of %d", len(shape), graph.MaxRank)
	}
	if n, ok := graph.CountWithin(shape, math.MaxInt/dtype.Size()); !ok || n*dtype.Size() != len(data) {
		return rltools.Tensor{}, fmt.Errorf("%s of shape %s does not match its %d bytes of data", dtype, graph.Format(shape), len(data))
	}
	if start := unsafe.Pointer(unsafe.SliceData(data)); littleEndian && len(data) > 0 && uintptr(start)%8 == 0 {
		if dtype == rltools.Float64 {
			return rltools.NewTensor(unsafe.Slice((*float64)(start), len(data)/8), shape...), nil
		}
		return rltools.NewTensor(unsafe.Slice((*float32)(start), len(data)/4), shape...), nil
	}
	t := memory.NewTensor(dtype, shape...)
	_, err := binary.Decode(data, binary.LittleEndian, elements(t))
	return t, err
}

// Encode returns a tensor's bytes, which may share its memory.
func Encode(t rltools.Tensor) []byte {
	if littleEndian {
		return memory.Bytes(t)
	}
	data, _ := binary.Append(nil, binary.LittleEndian, elements(t)) // fails only for other types
	return data
}

func elements(t rltools.Tensor) any {
	if t.DType() == rltools.Float64 {
		return t.Float64()
	}
	return t.Float32()
}

// Convert returns t in the given dtype, copying it only if that differs.
func Convert(t rltools.Tensor, dtype rltools.DType) rltools.Tensor {
	if t.DType() == dtype {
		return t
	}
	converted := memory.NewTensor(dtype, t.Shape()...)
	backend.ConvertTensor(converted, t)
	return converted
}

// Finite reports whether t holds neither a NaN nor an infinity.
func Finite(t rltools.Tensor) bool { return finite(t.Float32()) && finite(t.Float64()) }

func finite[T rltools.Float](values []T) bool {
	for _, v := range values {
		if math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) {
			return false
		}
	}
	return true
}
