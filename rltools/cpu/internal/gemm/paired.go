package gemm

import (
	"hyperdrone/internal/parallel"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

// A first layer has too few channels for Winograd's tiles. But at stride 2 it can save products in the same
// way down the image, on whole lines: two rows of outputs share one product for each pair of taps that are two apart.

// pairedTaps is the height of the kernels that do so. Lower ones would save too little.
const pairedTaps = 7

// none is a second line or tap that is left out.
const none = -1

// lineProduct is (line - minus)·(tap + plus). Lines count from the top of the upper row's windows.
type lineProduct struct{ line, minus, tap, plus int }

// lineProducts is 11 in place of 14: those of both rows, of the upper one and of the lower one.
var lineProducts = [...]lineProduct{
	{2, none, 0, 2}, {3, none, 1, 3}, {6, none, 4, 6},
	{0, 2, 0, none}, {1, 3, 1, none}, {4, 6, 4, none}, {5, none, 5, none},
	{4, 2, 2, none}, {5, 3, 3, none}, {8, 6, 6, none}, {7, none, 5, none},
}

const sharedProducts, ownProducts = 3, 4

func (d *Driver[T]) suitsPairs(x *Patches[T], out int) bool {
	const shortestRun, minWindows, minOut = 14, 24, 32
	return d.allowsWinograd(x) && x.Kernel[0] == pairedTaps && x.Stride[0] == 2 && shortestRun <= x.run() && x.run() <= longestThinRun &&
		min(x.outHeight, x.outWidth) >= minWindows && out >= minOut
}

// packPairs sets a panel to some columns of the weights of lineProducts, from j on.
func (d *Driver[T]) packPairs(panel []T, c *Convolution[T], width, j, columns int) {
	run := c.X.run()
	for i, p := range lineProducts {
		for k := range run {
			row := panel[(i*run+k)*width:][:columns]
			copy(row, c.Weights[(p.tap*run+k)*c.Out+j:])
			if p.plus != none {
				d.kernels.Blend(row, c.Weights[(p.plus*run+k)*c.Out+j:][:columns], 1, 1)
			}
		}
	}
}

func (d *Driver[T]) convolvePairs(p *patchProduct[T]) error {
	p.check()
	d.patchProduct = *p
	d.rowParts, d.columnParts = min(d.Threads(p.M, p.K, p.N), p.patches.pairs()), 1
	err := parallel.For(d.prepare(), (*pairConvolution[T])(d))
	d.patchProduct = patchProduct[T]{}
	return err
}

// pairs is the number of pairs of rows that cover the windows.
func (x *Patches[T]) pairs() int { return x.Images * ceilDiv(x.outHeight, 2) }

// pairConvolution is a Driver as a parallel.Task.
type pairConvolution[T rltools.Float] Driver[T]

func (s *pairConvolution[T]) Run(part int) {
	p, w := &s.patchProduct, &s.workspaces[part]
	x := &p.patches
	down, windows := ceilDiv(x.outHeight, 2), evenly(x.outWidth, w.kernels.Height)
	first, pairs := cut(x.pairs(), 1, part, s.rowParts)
	for pair := first; pair < first+pairs; pair++ {
		image, i := pair/down, pair%down*2
		for j := 0; j < x.outWidth; j += windows {
			t := newTile(&w.patches, (image*x.outHeight+i)*x.outWidth+j, min(windows, x.outWidth-j), 0, p.packing.rows)
			w.gatherPair(x, &t, image, i, j)
			w.multiplyPair(p, &t, min(2, x.outHeight-i))
		}
	}
	w.release()
}

// gatherPair fills t with the lines of lineProducts, for the windows from (i, j) on.
func (w *workspace[T]) gatherPair(x *Patches[T], t *tile[T], image, i, j int) {
	run, step, top := x.run(), x.Stride[1]*x.Channels, x.Axis(0).Start(i)
	length := (t.rows-1)*step + run
	line := func(y int) stripe[T] {
		s := stripe[T]{from: x.Axis(1).Start(j) * x.Channels, length: length}
		if y += top; 0 <= y && y < x.Height {
			s.line = x.Data[(image*x.Height+y)*x.Width*x.Channels:][:x.Width*x.Channels]
		}
		return s
	}
	padded := reserve(&w.packedA, length+w.kernels.Lanes)
	// Whole vectors copy faster. The next run overwrites the excess, or it falls beyond the tile.
	move := kernel.Move[T]{Rows: t.rows, Columns: roundUp(run, w.kernels.Lanes), DstStride: t.stride, Src: &padded[0], SrcStride: step}
	for n, p := range lineProducts {
		s := line(p.line)
		s.copyPadded(padded[:length], 0)
		if p.minus != none {
			s = line(p.minus)
			cells, skip := s.inside(0)
			w.kernels.Blend(padded[skip:][:len(cells)], cells, -1, 1)
		}
		move.Dst = &t.data[n*run]
		w.kernels.Copy(move)
	}
}

// multiplyPair computes t's windows in so many rows of outputs.
func (w *workspace[T]) multiplyPair(p *patchProduct[T], t *tile[T], rows int) {
	b, run, width, below := &w.block, p.patches.run(), p.packing.width, p.patches.outWidth
	multiply := func(window, first, products int) {
		k := first * run
		*b = kernel.Block[T]{Rows: t.rows, Depth: products * run, A: &t.data[k], ARowStride: t.stride, ADepthStride: 1, BStride: width}
		for j := 0; j < p.N; j += width {
			b.B, b.Columns = &p.B.Data[p.packing.at(0, k, j)], min(width, p.N-j)
			w.aim(&p.Product, window, j, k)
			b.ReLU = k > 0 && p.Activation == rltools.ReLU && p.fused()
			w.kernels.Panel(b)
		}
	}
	multiply(t.row, 0, sharedProducts)
	if sums := p.sums()[t.row*p.N:]; rows == 2 {
		copy(sums[below*p.N:][:t.rows*p.N], sums)
	}
	for row := range rows {
		multiply(t.row+row*below, sharedProducts+row*ownProducts, ownProducts)
		w.activate(&p.Product, t.row+row*below, t.rows, 0, p.N)
	}
}
