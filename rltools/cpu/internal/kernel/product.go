package kernel

import (
	"unsafe"

	"hyperdrone/rltools"
)

// DotColumns is the most columns that Dots takes.
const DotColumns = 4

// Block is C = A·B + Bias, plus the old C if Accumulate, then rectified if ReLU.
// The way an element is rounded does not depend on its place in the block, nor on Rows or Columns.
type Block[T rltools.Float] struct {
	Rows, Columns, Depth int
	A                    *T // [Rows, Depth]
	ARowStride           int
	ADepthStride         int
	B                    *T  // [Depth, Columns]
	BStride              int // between rows for Panel, between columns for Dots
	C                    *T  // [Rows, Columns]
	CStride              int
	Bias                 *T // [Columns], or nil
	Accumulate, ReLU     bool
	// Next is a hint to Panel, or nil: adjacent elements that are worth fetching meanwhile.
	// There are NextLength of them, or Depth×Width if that is 0.
	Next       *T
	NextLength int
	// Rectified is nil, or a ReLU's output laid out like C. Wherever it is not positive, it replaces
	// the result, which takes a gradient back through that ReLU. Only a Set with FusesRectified reads it.
	Rectified *T
}

// Move is the copy of a matrix Src [Rows, Columns] to Dst.
type Move[T rltools.Float] struct {
	Rows, Columns        int
	Dst, Src             *T
	DstStride, SrcStride int
}

// span returns the elements from the first to the last of a matrix with contiguous rows.
func span[T rltools.Float](first *T, rows, columns, stride int) []T {
	return unsafe.Slice(first, (rows-1)*stride+columns)
}

func offset[T rltools.Float](p *T, elements int) *T {
	return (*T)(unsafe.Add(unsafe.Pointer(p), elements*int(unsafe.Sizeof(*p))))
}

// finish stores the sums for row i, from column j on.
func (b *Block[T]) finish(i, j int, sums []T) {
	c := unsafe.Slice(offset(b.C, i*b.CStride+j), len(sums))
	for n, sum := range sums {
		if b.Bias != nil {
			sum += *offset(b.Bias, j+n)
		}
		if b.Accumulate {
			sum += c[n]
		}
		if b.ReLU {
			sum = max(sum, 0)
		}
		c[n] = sum
	}
}

func panel[T rltools.Float](b *Block[T]) {
	right := span(b.B, b.Depth, b.Columns, b.BStride)
	aStride, bStride := b.ADepthStride, b.BStride
	for i := range b.Rows {
		left := span(offset(b.A, i*b.ARowStride), b.Depth, 1, aStride)
		j := 0
		for ; j+8 <= b.Columns; j += 8 {
			var s0, s1, s2, s3, s4, s5, s6, s7 T
			for k := range b.Depth {
				a, r := left[k*aStride], (*[8]T)(right[k*bStride+j:])
				s0, s1, s2, s3 = s0+a*r[0], s1+a*r[1], s2+a*r[2], s3+a*r[3]
				s4, s5, s6, s7 = s4+a*r[4], s5+a*r[5], s6+a*r[6], s7+a*r[7]
			}
			b.finish(i, j, []T{s0, s1, s2, s3, s4, s5, s6, s7})
		}
		for ; j < b.Columns; j++ {
			var sum T
			for k := range b.Depth {
				sum += left[k*aStride] * right[k*bStride+j]
			}
			b.finish(i, j, []T{sum})
		}
	}
}

func dots[T rltools.Float](b *Block[T]) {
	for i := range b.Rows {
		left := unsafe.Slice(offset(b.A, i*b.ARowStride), b.Depth)
		for j := range b.Columns {
			right := unsafe.Slice(offset(b.B, j*b.BStride), b.Depth)
			var sum T
			for k, a := range left {
				sum += a * right[k]
			}
			b.finish(i, j, []T{sum})
		}
	}
}

func row[T rltools.Float](y, x, w, bias *T, in, out int, relu bool) {
	panel(&Block[T]{Rows: 1, Columns: out, Depth: in, A: x, ADepthStride: 1, B: w, BStride: out, C: y, Bias: bias, ReLU: relu})
}

func copyMatrix[T rltools.Float](m Move[T]) {
	dst, src := span(m.Dst, m.Rows, m.Columns, m.DstStride), span(m.Src, m.Rows, m.Columns, m.SrcStride)
	for i := range m.Rows {
		copy(dst[i*m.DstStride:], src[i*m.SrcStride:][:m.Columns])
	}
}

func transpose[T rltools.Float](m Move[T]) {
	dst, src := span(m.Dst, m.Columns, m.Rows, m.DstStride), span(m.Src, m.Rows, m.Columns, m.SrcStride)
	for i := range m.Rows {
		for j, v := range src[i*m.SrcStride:][:m.Columns] {
			dst[j*m.DstStride+i] = v
		}
	}
}
