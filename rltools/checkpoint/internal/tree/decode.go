package tree

import (
	"encoding/binary"
	"fmt"
	"math"

	"hyperdrone/internal/graph"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/raw"
)

// ElementSizes gives the size in bytes of each dtype.
var ElementSizes = map[string]int{"float32": 4, "float64": 8, "bool": 1, "uint8": 1, "int32": 4, "int64": 8}

// Decode reads row-major, little-endian data. Whole numbers, such as an example's pixels or
// indices, become float64.
func Decode(dtype string, shape []int, data []byte) (rltools.Tensor, error) {
	if float := new(rltools.DType); float.UnmarshalText([]byte(dtype)) == nil {
		return raw.Decode(*float, shape, data)
	}
	size := ElementSizes[dtype]
	if size == 0 {
		return rltools.Tensor{}, fmt.Errorf("dtype %.40q is not supported", dtype)
	}
	if n, ok := graph.CountWithin(shape, math.MaxInt/size); !ok || n*size != len(data) || len(shape) > graph.MaxRank {
		return rltools.Tensor{}, fmt.Errorf("%s of shape %.200s does not match its %d bytes of data", dtype, graph.Format(shape), len(data))
	}
	values := memory.Aligned[float64](len(data) / size)
	for i := range values {
		switch size {
		case 1:
			values[i] = float64(data[i])
		case 4:
			values[i] = float64(int32(binary.LittleEndian.Uint32(data[4*i:])))
		default:
			values[i] = float64(int64(binary.LittleEndian.Uint64(data[8*i:])))
		}
	}
	return rltools.NewTensor(values, shape...), nil
}
