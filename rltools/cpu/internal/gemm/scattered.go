package gemm

// A tile of the result stays in the second-level cache, and is tall enough to be worth packing B.
const scatterRows, scatterColumns = 384, 128

// scattered is the loop nest for some images, when C is patches. The columns are the outer loop
// so that the order of a cell's terms does not depend on where the rows are cut.
func (w *workspace[T]) scattered(p *patchProduct[T], first, images int) {
	x := &p.patches
	cells, windows := x.Height*x.Width*x.Channels, x.outHeight*x.outWidth
	clear(x.Data[first*cells : (first+images)*cells])
	height, end := evenly(images*windows, scatterRows), (first+images)*windows
	for j := 0; j < p.N; j += scatterColumns {
		for i := first * windows; i < end; i += height {
			t := newTile(&w.patches, i, min(height, end-i), j, min(scatterColumns, p.N-j))
			w.panels(&Product[T]{
				M: t.rows, N: t.columns, K: p.K, C: t.data, CStride: t.stride,
				A: RowMajor(p.A.Data[i*p.K:], p.K), B: RowMajor(p.B.Data[j*p.K:], p.K).Transposed(),
			})
			x.scatter(w.kernels, &t)
		}
	}
}
