package gemm

import "hyperdrone/rltools/cpu/internal/kernel"

const longestThinRun = 48

// thin reports whether t holds whole, overlapping windows whose runs are so short, as in a first
// layer, that padding them one by one would cost more than the product.
func (x *Patches[T]) thin(t *tile[T]) bool {
	return x.run() <= longestThinRun && t.columns == x.Terms() && x.Padding[1] > 0 && x.Stride[1] < x.Kernel[1] &&
		!x.Dilated() && x.Stride[0] <= x.Kernel[0] && x.outWidth <= t.rows // or most of each copied line would go unused
}

// gatherThin is gather by way of a padded copy of the lines under each image's part of the tile.
func (w *workspace[T]) gatherThin(x *Patches[T], t *tile[T]) {
	run, step, margin, line := x.run(), x.Stride[1]*x.Channels, x.Padding[1]*x.Channels, x.Width*x.Channels
	stride, windows := line+2*margin, x.outHeight*x.outWidth
	// Whole vectors copy faster. The next run overwrites the excess, or it falls beyond the tile.
	move := kernel.Move[T]{Columns: roundUp(run, w.kernels.Lanes), DstStride: t.stride, SrcStride: step}
	for row := 0; row < t.rows; {
		image, window := (t.row+row)/windows, (t.row+row)%windows
		end := min(t.rows, row+windows-window)
		i, j, last := window/x.outWidth, window%x.outWidth, (window+end-row-1)/x.outWidth
		top, lines := x.Axis(0).Start(i), (last-i)*x.Stride[0]+x.Kernel[0]
		padded := reserve(&w.packedA, lines*stride+w.kernels.Lanes)
		clear(padded)
		if from, to := max(top, 0), min(top+lines, x.Height); from < to {
			w.kernels.Copy(kernel.Move[T]{
				Rows: to - from, Columns: line, Dst: &padded[(from-top)*stride+margin], DstStride: stride,
				Src: &x.Data[(image*x.Height+from)*line], SrcStride: line,
			})
		}
		for at := 0; row < end; row, j, at = row+move.Rows, 0, at+x.Stride[0]*stride {
			move.Rows = min(x.outWidth-j, end-row)
			for k := range x.Kernel[0] {
				move.Dst, move.Src = &t.data[row*t.stride+k*run], &padded[at+k*stride+j*step]
				w.kernels.Copy(move)
			}
		}
	}
}
