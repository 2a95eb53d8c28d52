package gemm

import "hyperdrone/rltools/cpu/internal/kernel"

const (
	// slabElements bounds the packed B, which stays in the second-level cache while all rows use it.
	slabElements = 48 << 10
	// streamBlocks is the most blocks of rows for which packing B first is not worth the time.
	streamBlocks = 3
)

// gathered is the loop nest for m rows from i0 on and n columns from j0 on, when A is patches.
func (w *workspace[T]) gathered(p *patchProduct[T], i0, m, j0, n int) {
	size, b := &w.kernels.Blocking, &w.block
	depth, breadth := w.passDepth(p.K), min(roundUp(n, size.Width), size.Breadth)
	if p.byLines {
		depth = p.patches.run()
	}
	// A narrow slab spans several passes, so that the images and the result cross the caches once.
	height, slabDepth := size.Height, min(max(slabElements/(depth*breadth), 1)*depth, p.K)
	if p.role == asTransposedA {
		// Here a pass is a band of an image, which all rows should use while it is in the cache.
		height, slabDepth = 2*size.Height, depth
	}
	slab := reserve(&w.packedB, slabDepth*breadth)
	for j := j0; j < j0+n; j += breadth {
		columns := min(breadth, j0+n-j)
		b.BStride = min(size.Width, roundUp(columns, size.Lanes))
		for k0 := 0; k0 < p.K; k0 += slabDepth {
			terms := min(slabDepth, p.K-k0)
			for column := 0; column < columns; column += size.Width {
				w.packPanel(p, slab[column*terms:], k0, terms, j+column, min(size.Width, columns-column))
			}
			for i, rows := i0, 0; i < i0+m; i += rows {
				rows = p.blockRows(i, i0+m, height)
				for k := k0; k < k0+terms; k += depth {
					b.Depth = min(depth, p.K-k)
					a := w.gatherA(p, i, rows, k, b.Depth)
					for column := 0; column < columns; column += size.Width {
						b.B, b.Columns = &slab[column*terms+(k-k0)*b.BStride], min(size.Width, columns-column)
						w.meetPanel(&p.Product, &a, i, rows, j+column, k)
					}
				}
				if k0+terms == p.K {
					w.activate(&p.Product, i, rows, j, columns)
				}
			}
		}
	}
}

// streamed is gathered for few rows. It reads B in place, so that weights arrive from memory while
// the kernel computes. Both round the same way, so each thread may choose for itself.
func (w *workspace[T]) streamed(p *patchProduct[T], i, m, j0, n int) {
	b, width, depth := &w.block, w.kernels.Width, w.passDepth(p.K)
	b.BStride = p.B.RowStride
	for k := 0; k < p.K; k += depth {
		b.Depth = min(depth, p.K-k)
		a := w.gatherA(p, i, m, k, b.Depth)
		for j := j0; j < j0+n; j += width {
			b.B, b.Columns = p.B.at(k, j), min(width, j0+n-j)
			w.meetPanel(&p.Product, &a, i, m, j, k)
		}
	}
	w.activate(&p.Product, i, m, j0, n)
}

// meetPanel multiplies a, which is m rows of A from (i, k) on, by the block's B, which is from (k, j) on.
func (w *workspace[T]) meetPanel(p *Product[T], a *Matrix[T], i, m, j, k int) {
	b := &w.block
	b.ARowStride, b.ADepthStride = a.RowStride, a.ColumnStride
	for row := 0; row < m; row += b.Rows {
		b.A, b.Rows = a.at(row, 0), min(w.kernels.Height, m-row)
		w.aim(p, i+row, j, k)
		w.kernels.Panel(b)
	}
}

// narrow is gathered for a product of so few columns that each tile takes one of the skinny methods.
func (w *workspace[T]) narrow(p *patchProduct[T], by method, i0, m int) {
	height, depth := w.kernels.Height, w.passDepth(p.K)
	for i := i0; i < i0+m; i += height {
		rows := min(height, i0+m-i)
		for k := 0; k < p.K; k += depth {
			terms := min(depth, p.K-k)
			pass := Product[T]{
				M: rows, N: p.N, K: terms,
				A: w.gatherA(p, i, rows, k, terms), B: RowMajor(p.B.Data[k*p.N:], p.N),
				C: p.sums()[i*p.N:], CStride: p.N, Accumulate: p.Accumulate || k > 0,
			}
			if k == 0 {
				pass.Bias = p.Bias
			}
			if k+terms == p.K && p.fused() {
				pass.Activation = p.Activation
			}
			w.multiply(&pass, by)
		}
		w.activate(&p.Product, i, rows, 0, p.N)
	}
}

// passDepth cuts a sum into nearly equal passes of whole cache lines.
func (w *workspace[T]) passDepth(terms int) int {
	return min(roundUp(evenly(terms, w.kernels.Depth), cacheLine), terms)
}

// packPanel copies B from (k, j) on to panel, with the block's BStride between rows.
func (w *workspace[T]) packPanel(p *patchProduct[T], panel []T, k, terms, j, columns int) {
	stride := w.block.BStride
	if !p.flipped {
		w.kernels.Copy(kernel.Move[T]{
			Rows: terms, Columns: columns, Dst: &panel[0], DstStride: stride, Src: p.B.at(k, j), SrcStride: p.B.RowStride,
		})
		return
	}
	channels := p.patches.Channels
	tap, skip := (p.K-1-k)/channels, k%channels
	for done := 0; done < terms; tap, skip = tap-1, 0 {
		count := min(channels-skip, terms-done)
		w.kernels.Transpose(kernel.Move[T]{
			Rows: columns, Columns: count, Dst: &panel[done*stride], DstStride: stride,
			Src: &p.B.Data[(tap*p.N+j)*channels+skip], SrcStride: channels,
		})
		done += count
	}
}

// gatherA returns A from (i, k) on, as a copy unless it is stored.
func (w *workspace[T]) gatherA(p *patchProduct[T], i, rows, k, terms int) Matrix[T] {
	if p.patches.stored() {
		return RowMajor(p.patches.Data[i*p.K+k:], p.K)
	}
	if p.byLines {
		return p.patches.paddedLine(&w.patches, i, rows, k)
	}
	if p.role == asTransposedA {
		t := newTile(&w.patches, k, terms, i, rows)
		w.gather(&p.patches, &t)
		return RowMajor(t.data, t.stride).Transposed()
	}
	t := newTile(&w.patches, i, rows, k, terms)
	w.gather(&p.patches, &t)
	return RowMajor(t.data, t.stride)
}

func (w *workspace[T]) gather(x *Patches[T], t *tile[T]) {
	if x.thin(t) {
		w.gatherThin(x, t)
	} else {
		x.gather(w.kernels, t)
	}
}
