package gemm

import (
	"hyperdrone/internal/parallel"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

const (
	// gradientChannels bounds each side of the piece of a weight gradient that is summed at once.
	gradientChannels = 128
	// gradientTiles is the terms of one pass.
	gradientTiles = 48
	// Tiles are summed in groups, of at least minGroupTiles, until there are gradientJobs pieces.
	// The shape alone decides, so the result does not depend on the number of threads.
	minGroupTiles, gradientJobs = 256, 16
)

// gradientCuts returns how many ways the inputs, the outputs and the tiles are cut.
func gradientCuts[T rltools.Float](x *Patches[T], out int) (ins, outs, groups int) {
	ins, outs = ceilDiv(x.Channels, gradientChannels), ceilDiv(out, gradientChannels)
	return ins, outs, max(min(x.tiles()/minGroupTiles, gradientJobs/(ins*outs)), 1)
}

// addWinogradGradient is AddWeightGradient. Each group but the first has a gradient of its own.
func (d *Driver[T]) addWinogradGradient(dWeights []T, x *Patches[T], dy []T, out int) error {
	size := x.Terms() * out
	_, _, _ = dWeights[size-1], dy[x.Rows()*out-1], x.Data[x.InSize()-1]
	ins, outs, groups := gradientCuts(x, out)
	others, err := reserveChecked(&d.winogradScratch, (groups-1)*size)
	if err != nil {
		return err
	}
	clear(others)
	d.winograd = winograd[T]{Convolution: Convolution[T]{X: *x, Out: out, Weights: dWeights, Y: dy}}
	d.rowParts, d.columnParts = min(parallel.Threads(), ins*outs*groups), 1
	err = d.shareWinograd((*tileGradient[T])(d))
	for ; len(others) > 0; others = others[size:] {
		d.kernels.Blend(dWeights[:size], others[:size], 1, 1)
	}
	return err
}

// tileGradient is a Driver as a parallel.Task. Its Weights and Y are their gradients.
type tileGradient[T rltools.Float] Driver[T]

func (s *tileGradient[T]) Run(part int) {
	c, w := &s.winograd, &s.workspaces[part]
	ins, outs, groups := gradientCuts(&c.X, c.Out)
	firstJob, jobs := cut(ins*outs*groups, 1, part, s.rowParts)
	for job := firstJob; job < firstJob+jobs; job++ {
		group, dWeights := job/(ins*outs), c.Weights
		first, tiles := cut(c.X.tiles(), 1, group, groups)
		i, m := cut(c.X.Channels, cacheLine, job/outs%ins, ins)
		j, n := cut(c.Out, cacheLine, job%outs, outs)
		sums := w.sumTiles(c.X.inputSquares(i, m), c.X.outputSquares(c.Y, c.Out, j, n), first, tiles)
		if group > 0 {
			dWeights = s.winogradScratch[(group-1)*c.X.Terms()*c.Out:]
		}
		w.tiles = kernel.Tiles[T]{
			Count: m, Channels: n, CellStep: c.Out, Points: sums.at(0, 0), PointStride: sums.stride, PointStep: sums.step,
		}
		for tap := range 9 {
			w.tiles.Cells[tap] = &dWeights[(tap*c.X.Channels+i)*c.Out+j]
		}
		w.kernels.Winograd.WeightGradient(&w.tiles)
	}
}

// sumTiles returns xᵀ·dy for each point, over some tiles.
func (w *workspace[T]) sumTiles(x, dy squares[T], first, tiles int) pointBlock[T] {
	b, width, depth := &w.block, w.kernels.Width, evenly(tiles, gradientTiles)
	left, right := newPointBlock(&w.packedA, kernel.Points, depth, x.count), newPointBlock(&w.packedB, kernel.Points, depth, dy.count)
	sums := newPointBlock(&w.result, kernel.Points, x.count, dy.count)
	*b = kernel.Block[T]{Rows: x.count, ARowStride: 1, ADepthStride: left.step, BStride: right.step, CStride: sums.step}
	for done := 0; done < tiles; done += depth {
		w.watch.Poll()
		b.Depth, b.Accumulate = min(depth, tiles-done), done > 0
		w.transform(w.kernels.Winograd.ByStride[0].Input, &left, x, first+done, b.Depth)
		w.transform(w.kernels.Winograd.OutputGradient, &right, dy, first+done, b.Depth)
		w.upcoming.set(dy.newRows(first+done+depth, depth), x.newRows(first+done+depth, depth))
		for point := range kernel.Points {
			for j := 0; j < dy.count; j += width {
				b.A, b.B, b.C, b.Columns = left.at(point, 0), right.at(point, j), sums.at(point, j), min(width, dy.count-j)
				if b.Next = nil; w.upcoming.waiting() {
					w.upcoming.give(b, ceilDiv((kernel.Points-point)*dy.count-j, width))
				}
				w.kernels.Panel(b)
			}
		}
	}
	return sums
}
