package gemm

import (
	"hyperdrone/internal/interrupt"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

// Panels is a matrix B [K, N] that is packed once, for many products on any threads.
type Panels[T rltools.Float] struct {
	k, n int
	// dense is [panels, K, Width]. sparse has the wider panels of kernel.Set.Sparse, if skips is set.
	dense, sparse []T
	skips         bool
}

// Repeater runs products whose operands the caller has already cut to fit the caches, on one thread.
type Repeater[T rltools.Float] struct{ w workspace[T] }

// NewRepeater returns a Repeater that has no buffers yet.
func NewRepeater[T rltools.Float](kernels *kernel.Set[T], watch *interrupt.Watch) Repeater[T] {
	return Repeater[T]{w: workspace[T]{kernels: kernels, watch: watch}}
}

// Skips reports whether a [m, k] has enough zeros to skip them in a product of n columns.
func (r *Repeater[T]) Skips(m, n, k int, a Matrix[T]) bool {
	return r.w.sparseColumns(&Product[T]{M: m, N: n, K: k, A: a}) > 0
}

// Pack sets p to b [k, n], which is row-major or the transpose of that, in the memory that p has.
// zeros says that A may have many.
func (r *Repeater[T]) Pack(p *Panels[T], b Matrix[T], k, n int, zeros bool) {
	w := &r.w
	defer w.release()
	block, width := &w.block, w.kernels.Width
	p.k, p.n, _ = k, n, b.at(k-1, n-1)
	dense := reserve(&p.dense, k*roundUp(n, width))
	block.Depth, block.BStride = k, width
	for j := 0; j < n; j += width {
		w.pack(&dense[j*k], &b, 0, j, min(width, n-j))
	}
	width, depth := kernel.SparseVectors*w.kernels.Lanes, w.kernels.SparseDepth
	p.skips = zeros && depth > 0
	block.Columns, block.BStride = width, width
	for j := 0; p.skips && j+width <= n; j += width {
		for i := 0; p.skips && i < k; i += depth {
			block.B, block.Depth = &reserve(&p.sparse, k*n)[j*k+i*width], min(depth, k-i)
			w.pack(block.B, &b, i, j, width)
			p.skips = w.finitePanel()
		}
	}
}

// Multiply sets c [m, N] to a·b + bias, plus the old c if accumulate. bias is optional.
func (r *Repeater[T]) Multiply(c []T, m int, a Matrix[T], b *Panels[T], bias []T, accumulate bool) {
	p := Product[T]{M: m, N: b.n, K: b.k, A: a, B: RowMajor(b.dense, r.w.kernels.Width), C: c, CStride: b.n, Accumulate: accumulate}
	if bias != nil {
		p.Bias = bias[:b.n]
	}
	r.run(&p, b.k, b.skips, b.sparse)
}

// MultiplyThroughReLU sets c [m, N] to a·b. rectified is optional, and as in Product.
func (r *Repeater[T]) MultiplyThroughReLU(c []T, m int, a Matrix[T], b *Panels[T], rectified []T) {
	p := Product[T]{M: m, N: b.n, K: b.k, A: a, B: RowMajor(b.dense, r.w.kernels.Width), C: c, CStride: b.n}
	if rectified != nil {
		p.Rectified = rectified[:m*b.n]
	}
	if r.run(&p, b.k, b.skips, b.sparse); !r.w.kernels.FusesRectified {
		r.w.throughReLU(&p)
	}
}

// Fetch is a hint: the next product may prefetch regions while it computes.
func (r *Repeater[T]) Fetch(regions ...[]T) { r.w.upcoming.set(regions...) }

// Add adds a [m, k]·b [k, n] to c [m, n]. It reads b in place, so its rows should be OddLines apart.
// zeros is as for Pack.
func (r *Repeater[T]) Add(c []T, m, n, k int, a, b Matrix[T], zeros bool) {
	_ = b.at(k-1, n-1)
	r.run(&Product[T]{M: m, N: n, K: k, A: a, B: b, C: c, CStride: n, Accumulate: true}, 1, zeros, nil)
}

// run finds the panel of B that starts with column j at element j·columnStep.
func (r *Repeater[T]) run(p *Product[T], columnStep int, skips bool, sparsePanels []T) {
	_, _ = p.A.at(p.M-1, p.K-1), p.C[p.M*p.N-1]
	w, done := &r.w, 0
	if skips {
		if done = w.sparseColumns(p); done > 0 {
			w.sparse(p, done, sparsePanels)
		}
	}
	b, depth, width := &w.block, evenly(p.K, w.kernels.Depth), w.kernels.Width
	b.Rows, b.ARowStride, b.ADepthStride, b.BStride = p.M, p.A.RowStride, p.A.ColumnStride, p.B.RowStride
	for k := 0; k < p.K; k += depth {
		b.A, b.Depth = p.A.at(0, k), min(depth, p.K-k)
		for j := done; j < p.N; j += width {
			b.B, b.Columns = &p.B.Data[j*columnStep+k*b.BStride], min(width, p.N-j)
			w.aim(p, 0, j, k)
			if b.Next = nil; w.upcoming.waiting() {
				w.upcoming.give(b, ceilDiv(p.N-j, width))
			}
			w.kernels.Panel(b)
		}
	}
	w.release()
	w.upcoming.set()
}
