package store

import (
	"iter"
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/interrupt"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
)

// CheckRoom returns an rltools.ErrMemory unless the host can hold that many more copies of the parameters.
func (s *Store) CheckRoom(copies int, dtype rltools.DType) error {
	return memory.Check[byte](copies * s.Values.Len() * dtype.Size())
}

// Read copies a parameter out of a flat buffer, in its documented layout.
func (s *Store) Read(flat backend.Buffer, p graph.Parameter, dtype rltools.DType) rltools.Tensor {
	t := NewTensor(dtype, slices.Clone(p.Shape)...)
	s.ReadInto(t, flat, p)
	return t
}

// ReadInto is Read into a host tensor of the parameter's shape.
func (s *Store) ReadInto(t rltools.Tensor, flat backend.Buffer, p graph.Parameter) {
	switch stored := flat.Slice(p.Offset, p.Len()); {
	case !transposed(p):
		s.Device.Download(t, stored)
	case t.DType() == rltools.Float64:
		readTransposed(s.Device, t.Float64(), stored, p.Shape[0])
	default:
		readTransposed(s.Device, t.Float32(), stored, p.Shape[0])
	}
}

// Write copies a tensor in the parameter's documented layout into a flat buffer.
func (s *Store) Write(flat backend.Buffer, p graph.Parameter, t rltools.Tensor) {
	switch stored := flat.Slice(p.Offset, p.Len()); {
	case !transposed(p):
		s.Device.Upload(stored, t)
	case t.DType() == rltools.Float64:
		writeTransposed(s, stored, t.Float64(), p.Shape[0])
	default:
		writeTransposed(s, stored, t.Float32(), p.Shape[0])
	}
}

// transposed reports whether p is stored with its first axis last.
func transposed(p graph.Parameter) bool { return len(p.Shape) > 1 && p.Strides[0] == 1 }

// A transposition goes through a piece of this many elements, so that it needs no second copy.
const pieceElements = 1 << 16

func readTransposed[T rltools.Float](device backend.Device, dst []T, stored backend.Buffer, rows int) {
	eachPiece(len(dst), func(piece []T, first int) {
		interrupt.Poll()
		device.Download(rltools.NewTensor(piece, len(piece)), stored.Slice(first, len(piece)))
		for i, at := range places(first, len(piece), rows, len(dst)/rows) {
			dst[at] = piece[i]
		}
	})
}

func writeTransposed[T rltools.Float](s *Store, stored backend.Buffer, src []T, rows int) {
	eachPiece(len(src), func(piece []T, first int) {
		if s.Version == 0 { // a blank model, which is dropped if this stops
			interrupt.Poll()
		}
		for i, at := range places(first, len(piece), rows, len(src)/rows) {
			piece[i] = src[at]
		}
		s.Device.Upload(stored.Slice(first, len(piece)), rltools.NewTensor(piece, len(piece)))
	})
}

func eachPiece[T rltools.Float](n int, visit func(piece []T, first int)) {
	piece := make([]T, min(n, pieceElements))
	for first := 0; first < n; first += len(piece) {
		visit(piece[:min(len(piece), n-first)], first)
	}
}

// places yields where n stored elements, from first on, lie in a matrix [rows, columns]. It goes
// along the matrix's rows, whose cache lines are then used once.
func places(first, n, rows, columns int) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		for start := range min(n, rows) {
			at := (first+start)%rows*columns + (first+start)/rows
			for i := start; i < n; i, at = i+rows, at+1 {
				if !yield(i, at) {
					return
				}
			}
		}
	}
}
