package gemm

import (
	"unsafe"

	"hyperdrone/internal/memory"
	"hyperdrone/rltools/cpu/internal/kernel"
)

const (
	// Below minSparseRows or minSparseTerms, packing B and starting a row cost more than skipping saves.
	minSparseRows, minSparseTerms = 32, 32
	// A is sampled in short runs. Skipping pays once a quarter of it is zero.
	sampleRuns, sampleRun, minZeros = 16, 8, 32
	// sparseHeight and sparseBreadth bound the part of C that stays in the second-level cache.
	sparseHeight, sparseBreadth = 256, 256
)

// sparseColumns returns how many of p's first columns are worth computing without the zeros of A.
// Behind a ReLU, half of a layer's input and of its gradient are zeros.
func (w *workspace[T]) sparseColumns(p *Product[T]) int {
	width := kernel.SparseVectors * w.kernels.Lanes
	if w.kernels.SparseDepth == 0 || p.N < width || p.M < minSparseRows || p.K < minSparseTerms {
		return 0
	}
	a, lines, length := p.A, p.M, p.K
	if a.ColumnStride != 1 {
		a, lines, length = a.Transposed(), p.K, p.M
	}
	if a.ColumnStride != 1 {
		return 0
	}
	zeros := 0
	for run := range sampleRuns {
		i, j := run*lines/sampleRuns, run*7%sampleRuns*(length-sampleRun)/(sampleRuns-1)
		for _, v := range a.Data[i*a.RowStride+j:][:sampleRun] {
			zeros += count(v == 0)
		}
		if zeros >= minZeros {
			return p.N / width * width
		}
	}
	return 0
}

// count avoids a branch that cannot be predicted.
func count(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// sparse is the loop nest for the first n columns of a product whose A has many zeros: a panel of B
// stays in the first-level cache while a block of rows passes. ready, unless it is nil, holds the
// panels of a finite B.
func (w *workspace[T]) sparse(p *Product[T], n int, ready []T) {
	b, width := &w.block, kernel.SparseVectors*w.kernels.Lanes
	height, depth := evenly(p.M, sparseHeight), w.kernels.SparseDepth
	// Where panels makes one pass, carrying the sums on rounds as it does.
	carry := !p.Accumulate && p.K <= w.kernels.Depth
	b.Columns, b.BStride, b.ADepthStride = width, width, 1
	for i := 0; i < p.M; i += height {
		b.Rows = min(height, p.M-i)
		for j0 := 0; j0 < n; j0 += sparseBreadth {
			for k := 0; k < p.K; k += depth {
				b.Depth = min(depth, p.K-k)
				w.placeRows(p, i, k)
				for j := j0; j < min(j0+sparseBreadth, n); j += width {
					w.aim(p, i, j, k)
					if ready != nil {
						b.B = &ready[j*p.K+k*width]
					} else if w.placePanel(p, k, j); !w.finitePanel() {
						w.everyTerm(p, i, j, k)
						continue
					}
					resume := carry && k > 0
					b.Accumulate = b.Accumulate && !resume
					w.kernels.Sparse(b, resume)
				}
			}
		}
		w.activate(p, i, b.Rows, 0, n)
	}
}

// placeRows points the block at A from (i, k) on, in contiguous rows.
func (w *workspace[T]) placeRows(p *Product[T], i, k int) {
	b := &w.block
	b.A, b.ARowStride = p.A.at(i, k), p.A.RowStride
	if p.A.ColumnStride != 1 {
		stride := roundUp(b.Depth, cacheLine)
		packed := &reserve(&w.packedA, b.Rows*stride)[0]
		w.kernels.Transpose(kernel.Move[T]{
			Rows: b.Depth, Columns: b.Rows, Dst: packed, DstStride: stride, Src: b.A, SrcStride: p.A.ColumnStride,
		})
		b.A, b.ARowStride = packed, stride
	}
}

// placePanel points the block at B from (k, j) on, without gaps and on whole cache lines.
func (w *workspace[T]) placePanel(p *Product[T], k, j int) {
	b := &w.block
	if b.B = p.B.at(k, j); p.B.RowStride == b.Columns && memory.IsAligned(b.B) {
		return
	}
	b.B = &reserve(&w.packedB, b.Depth*b.Columns)[0]
	w.pack(b.B, &p.B, k, j, b.Columns)
}

// finitePanel reports whether the block's B is sure to be finite. If not, 0·B may be NaN.
func (w *workspace[T]) finitePanel() bool {
	b := &w.block
	sums := reserve(&w.panelSums, b.Columns)
	w.kernels.Row(&sums[0], &w.kernels.Ones[0], b.B, nil, b.Depth, b.Columns, false)
	w.kernels.Row(&sums[0], &w.kernels.Ones[0], &sums[0], nil, b.Columns, 1, false)
	return sums[0]*0 == 0
}

// everyTerm computes the block without skipping anything.
func (w *workspace[T]) everyTerm(p *Product[T], i, j, k int) {
	b := &w.block
	panel := unsafe.Slice(b.B, b.BStride)
	for column := 0; column < b.BStride; column += w.kernels.Width {
		b.B, b.Columns = &panel[column], min(w.kernels.Width, b.BStride-column)
		w.aim(p, i, j+column, k)
		w.kernels.Panel(b)
	}
	b.Columns = b.BStride
}
