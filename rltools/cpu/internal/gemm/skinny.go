package gemm

import "hyperdrone/rltools/cpu/internal/kernel"

const (
	// dotDepth bounds the packed columns of B, so that they stay in the first-level cache.
	dotDepth = 1024
	// flipRows bounds the transposed result of columns.
	flipRows = 512
)

// dots computes each element as a dot product, which fills the vectors when C has very few columns
// and avoids packing a transposed B when C has very few rows.
func (w *workspace[T]) dots(p *Product[T]) {
	b := &w.block
	b.Rows, b.ARowStride, b.ADepthStride = p.M, p.A.RowStride, 1
	for k := 0; k < p.K; k += dotDepth {
		b.A, b.Depth = p.A.at(0, k), min(dotDepth, p.K-k)
		for j := 0; j < p.N; j += kernel.DotColumns {
			b.B, b.BStride, b.Columns = p.B.at(k, j), p.B.ColumnStride, min(kernel.DotColumns, p.N-j)
			if p.B.RowStride != 1 {
				stride := roundUp(b.Depth, w.kernels.Lanes)
				packed := &reserve(&w.packedB, b.Columns*stride)[0]
				w.kernels.Transpose(kernel.Move[T]{
					Rows: b.Depth, Columns: b.Columns, Dst: packed, DstStride: stride, Src: b.B, SrcStride: p.B.RowStride,
				})
				b.B, b.BStride = packed, stride
			}
			w.aim(p, 0, j, k)
			w.kernels.Dots(b)
		}
	}
	w.activate(p, 0, p.M, 0, p.N)
}

// columns computes Cᵀ = Bᵀ·Aᵀ, which fills the vectors when C has very few columns and A is
// transposed: the weight gradient of a network's last layer. The product must be bare.
func (w *workspace[T]) columns(p *Product[T]) {
	for i := 0; i < p.M; i += flipRows {
		m := min(flipRows, p.M-i)
		flipped := reserve(&w.result, p.N*m)
		w.panels(&Product[T]{
			M: p.N, N: m, K: p.K,
			A: p.B.Transposed(), B: RowMajor(p.A.Data[i:], p.A.ColumnStride), C: flipped, CStride: m,
		})
		for j := range p.N {
			column := p.C[i*p.CStride+j:]
			for row, sum := range flipped[j*m : (j+1)*m] {
				if p.Accumulate {
					sum += column[row*p.CStride]
				}
				column[row*p.CStride] = sum
			}
		}
	}
}
