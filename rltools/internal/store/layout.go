package store

import (
	"slices"

	"hyperdrone/rltools"
	"hyperdrone/rltools/internal/backend"
	"hyperdrone/rltools/internal/graph"
	"hyperdrone/rltools/internal/memory"
)

// CheckRoom returns an rltools.ErrMemory unless the host can hold that many more copies of the
// parameters. Go itself would end the process.
func (s *Store) CheckRoom(copies int, dtype rltools.DType) error {
	return memory.Check[float32](copies * s.Values.Len() * dtype.Size() / 4)
}

// Read copies a parameter out of a flat buffer, in its documented layout.
func (s *Store) Read(flat backend.Buffer, p graph.Parameter, dtype rltools.DType) rltools.Tensor {
	t := NewTensor(dtype, slices.Clone(p.Shape)...)
	s.Device.Download(t, flat.Slice(p.Offset, p.Len()))
	if transposed(p) {
		return transpose(t, p.Len()/p.Shape[0])
	}
	return t
}

// Write copies a tensor in the parameter's documented layout into a flat buffer.
func (s *Store) Write(flat backend.Buffer, p graph.Parameter, t rltools.Tensor) {
	if transposed(p) {
		t = transpose(t, p.Shape[0])
	}
	s.Device.Upload(flat.Slice(p.Offset, p.Len()), t)
}

// transposed reports whether p is stored with its first axis last.
func transposed(p graph.Parameter) bool { return len(p.Shape) > 1 && p.Strides[0] == 1 }

// transpose reads t as a matrix of the given rows and keeps its shape.
func transpose(t rltools.Tensor, rows int) rltools.Tensor {
	if t.DType() == rltools.Float64 {
		return rltools.NewTensor(transposeSlice(t.Float64(), rows), t.Shape()...)
	}
	return rltools.NewTensor(transposeSlice(t.Float32(), rows), t.Shape()...)
}

func transposeSlice[T rltools.Float](src []T, rows int) []T {
	dst, columns := make([]T, len(src)), len(src)/rows
	for i := range rows {
		for j, value := range src[i*columns : (i+1)*columns] {
			dst[j*rows+i] = value
		}
	}
	return dst
}
