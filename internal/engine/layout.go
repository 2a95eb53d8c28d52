package engine

import (
	"iter"
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/interrupt"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
)

// checkRoom returns an rltools.ErrMemory unless the host can hold that many more copies of the parameters.
func (m *Model) checkRoom(copies int, dtype rltools.DType) error {
	return memory.Check[byte](copies * m.values.Len() * dtype.Size())
}

// readParameter copies a parameter out of a flat buffer, in its documented layout.
func (m *Model) readParameter(flat backend.Buffer, p graph.Parameter, dtype rltools.DType) rltools.Tensor {
	t := memory.NewTensor(dtype, slices.Clone(p.Shape)...)
	m.readParameterInto(t, flat, p)
	return t
}

// readParameterInto is readParameter into a host tensor of the parameter's shape.
func (m *Model) readParameterInto(t rltools.Tensor, flat backend.Buffer, p graph.Parameter) {
	switch stored := flat.Slice(p.Offset, p.Len()); {
	case !transposed(p):
		m.device.Download(t, stored)
	case t.DType() == rltools.Float64:
		readTransposed(m.device, t.Float64(), stored, p.Shape[0])
	default:
		readTransposed(m.device, t.Float32(), stored, p.Shape[0])
	}
}

// writeParameter copies a tensor in the parameter's documented layout into a flat buffer.
func (m *Model) writeParameter(flat backend.Buffer, p graph.Parameter, t rltools.Tensor) {
	switch stored := flat.Slice(p.Offset, p.Len()); {
	case !transposed(p):
		m.device.Upload(stored, t)
	case t.DType() == rltools.Float64:
		writeTransposed(m, stored, t.Float64(), p.Shape[0])
	default:
		writeTransposed(m, stored, t.Float32(), p.Shape[0])
	}
}

// transposed reports whether p is stored with its first axis last.
func transposed(p graph.Parameter) bool { return len(p.Shape) > 1 && p.Strides[0] == 1 }

// Transposing goes through a buffer of this many elements, to avoid a second copy of the whole parameter.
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

func writeTransposed[T rltools.Float](m *Model, stored backend.Buffer, src []T, rows int) {
	eachPiece(len(src), func(piece []T, first int) {
		if m.version == 0 { // a blank model, which is dropped if this stops
			interrupt.Poll()
		}
		for i, at := range places(first, len(piece), rows, len(src)/rows) {
			piece[i] = src[at]
		}
		m.device.Upload(stored.Slice(first, len(piece)), rltools.NewTensor(piece, len(piece)))
	})
}

func eachPiece[T rltools.Float](n int, visit func(piece []T, first int)) {
	piece := make([]T, min(n, pieceElements))
	for first := 0; first < n; first += len(piece) {
		visit(piece[:min(len(piece), n-first)], first)
	}
}

// places yields the positions, in a matrix [rows, columns], of n stored elements from first on. It
// follows the matrix's rows, so that each cache line is visited once.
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
