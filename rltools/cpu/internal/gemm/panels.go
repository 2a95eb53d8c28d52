package gemm

import "hyperdrone/rltools/cpu/internal/kernel"

const (
	// nearElements and farElements are what fits in the first-level and second-level caches beside
	// the other operands. Strided rows count with their gaps, since they crowd into as few sets.
	nearElements = 6 << 10
	farElements  = 64 << 10
	// minReuse is how many rows or columns must use an operand to make copying it worthwhile.
	minReuse = 32
	// With at most streamTerms, a C of more than streamElements is bound by memory. It is then walked
	// in a few long rows, which the processor's prefetcher can follow.
	streamTerms, streamElements = 8, 128 << 10
	streamHeight, streamBreadth = 12, 1024
	// cacheLine is the elements that fill whole cache lines in any dtype. No Width is less.
	cacheLine = 16
)

// panels is the general loop nest: a slab of B is packed once and multiplied by every block of A's
// rows, one panel at a time.
func (w *workspace[T]) panels(p *Product[T]) {
	size, b := &w.kernels.Blocking, &w.block
	depth := p.K
	if depth > size.Depth {
		depth = evenly(p.K, size.Depth)
	}
	height, breadth := size.Height, size.Breadth
	if p.K <= streamTerms && p.M*p.CStride > streamElements {
		height, breadth = streamHeight, streamBreadth
	}
	for j := 0; j < p.N; j += breadth {
		n := min(breadth, p.N-j)
		for k := 0; k < p.K; k += depth {
			b.Depth = min(depth, p.K-k)
			slab, panelStep := w.slab(p, k, j, n)
			for i := 0; i < p.M; i += b.Rows {
				b.Rows = min(height, p.M-i)
				w.placeA(p, i, k, n)
				for column, at := 0, 0; column < n; column, at = column+size.Width, at+panelStep {
					b.B, b.Columns = &slab[at], min(size.Width, n-column)
					w.aim(p, i, j+column, k)
					w.kernels.Panel(b)
				}
				if k+b.Depth == p.K {
					w.activate(p, i, b.Rows, j, n)
				}
			}
		}
	}
}

// slab returns n columns of B from (k, j) on, packed if that pays, and the distance between their
// panels. It sets the block's BStride.
func (w *workspace[T]) slab(p *Product[T], k, j, n int) (slab []T, panelStep int) {
	b, width := &w.block, w.kernels.Width
	transposed := p.B.ColumnStride != 1
	crowded := p.M >= minReuse && p.B.RowStride > width && b.Depth*p.B.RowStride > nearElements
	if !transposed && !crowded {
		b.BStride = p.B.RowStride
		return p.B.Data[k*p.B.RowStride+j:], width
	}
	b.BStride = min(width, roundUp(n, w.kernels.Lanes))
	panelStep = b.Depth * b.BStride
	slab = reserve(&w.packedB, ceilDiv(n, width)*panelStep)
	for column, at := 0, 0; column < n; column, at = column+width, at+panelStep {
		w.pack(&slab[at], &p.B, k, j+column, min(width, n-column))
	}
	return slab, panelStep
}

// pack copies the block's Depth rows of b from (k, j) on to panel, the block's BStride apart.
func (w *workspace[T]) pack(panel *T, b *Matrix[T], k, j, columns int) {
	move := kernel.Move[T]{Dst: panel, DstStride: w.block.BStride, Src: b.at(k, j)}
	if b.ColumnStride != 1 {
		move.Rows, move.Columns, move.SrcStride = columns, w.block.Depth, b.ColumnStride
		w.kernels.Transpose(move)
	} else {
		move.Rows, move.Columns, move.SrcStride = w.block.Depth, columns, b.RowStride
		w.kernels.Copy(move)
	}
}

// placeA points the block at A from (i, k) on. Kernels broadcast A from any layout, so it is copied
// only when it is transposed and so wide that it would fall out of the cache between panels.
func (w *workspace[T]) placeA(p *Product[T], i, k, n int) {
	b := &w.block
	b.A, b.ARowStride, b.ADepthStride = p.A.at(i, k), p.A.RowStride, p.A.ColumnStride
	if p.A.RowStride != 1 || b.Depth*p.A.ColumnStride <= farElements || n < max(minReuse, 2*w.kernels.Width) {
		return
	}
	stride := roundUp(b.Rows, 2*cacheLine) + cacheLine // an odd number of lines reaches every set
	packed := &reserve(&w.packedA, b.Depth*stride)[0]
	w.kernels.Copy(kernel.Move[T]{
		Rows: b.Depth, Columns: b.Rows, Dst: packed, DstStride: stride, Src: b.A, SrcStride: p.A.ColumnStride,
	})
	b.A, b.ADepthStride = packed, stride
}
