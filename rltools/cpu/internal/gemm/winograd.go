package gemm

import (
	"hyperdrone/internal/parallel"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

// Winograd's F(2×2, 3×3) computes a tile of 2×2 outputs with 16 multiplications for each pair of
// channels, instead of 36. Inputs and weights are transformed to 16 points, each point is a matrix
// product over the channels, and the sums are transformed back.

const (
	// Transforming the images is worthwhile from minWinogradChannels, both in and out.
	minWinogradChannels = 16
	// Transforming the weights is worthwhile from minWinogradTiles, or twice that above nearPairs of channels.
	minWinogradTiles, nearPairs = 32, 128 << 10
	// pointElements bounds one point of a block of tiles, so that all 16 stay in the second-level cache.
	pointElements = 3 << 10
	// minBlockTiles is a block's size when the weights fit in no cache, so that each fetch serves many tiles.
	minBlockTiles = 64
	// A thread's last pieces of work have minPieceTiles, or one panel, and its first at most maxPieceColumns.
	minPieceTiles, maxPieceColumns = 12, 64
	// sharedPoint is the point that every output of a tile takes once, and so the place for the bias.
	sharedPoint = 5
	// The points from firstLowerPoint on reach only the lower two outputs of a tile.
	firstLowerPoint = 12
)

// winograd is the job that a Driver shares among threads.
type winograd[T rltools.Float] struct {
	Convolution[T]
	// flipped says that Weights is [taps, Out, X.Channels], with the taps in reverse.
	flipped bool
	// points is the transformed weights.
	points  []T
	packing packing
	height  int // the most tiles in a block
}

// suitsWinograd reports whether it saves a third of the multiplications, and has that many tiles.
func (d *Driver[T]) suitsWinograd(x *Patches[T], out, minTiles int) bool {
	return d.kernels.Winograd.Input != nil && !x.Direct && x.Kernel == [2]int{3, 3} && x.Stride == [2]int{1, 1} && !x.Dilated() &&
		min(x.Channels, out) >= minWinogradChannels && x.tiles() >= minTiles && kernel.Points*x.tiles() <= 6*x.Rows()
}

// suitsWinogradOnce is suitsWinograd for a call that has to transform the weights, or their gradient.
func (d *Driver[T]) suitsWinogradOnce(x *Patches[T], out int) bool {
	if x.Channels*out > nearPairs {
		return d.suitsWinograd(x, out, 2*minWinogradTiles)
	}
	return d.suitsWinograd(x, out, minWinogradTiles)
}

func (d *Driver[T]) pointPacking(c *Convolution[T]) packing {
	return d.newPacking(kernel.Points, c.X.Channels, c.Out)
}

// convolveByWinograd computes c, transforming its weights for this call only.
func (d *Driver[T]) convolveByWinograd(c *Convolution[T], flipped bool) error {
	layout := d.pointPacking(c)
	points, err := reserveChecked(&d.winogradScratch, layout.size())
	if err == nil {
		err = d.transformWeights(points, c, flipped)
	}
	if err != nil {
		return err
	}
	return d.convolveTiles(c, points)
}

func (d *Driver[T]) transformWeights(points []T, c *Convolution[T], flipped bool) error {
	const minPartWeights = 1 << 15
	size := c.X.Terms() * c.Out
	_ = c.Weights[size-1]
	d.winograd = winograd[T]{Convolution: *c, flipped: flipped, points: points, packing: d.pointPacking(c)}
	d.rowParts, d.columnParts = 1, min(parallel.Threads(), ceilDiv(c.Out, d.kernels.Width), ceilDiv(size, minPartWeights))
	return d.shareWinograd((*weightTransform[T])(d))
}

func (d *Driver[T]) convolveTiles(c *Convolution[T], points []T) error {
	x := &c.X
	(&patchProduct[T]{Product: c.product(), patches: *x}).check()
	d.winograd = winograd[T]{Convolution: *c, points: points, packing: d.pointPacking(c)}
	d.rowParts, d.columnParts = d.grid(&Product[T]{M: x.tiles(), N: c.Out, K: kernel.Points * x.Channels})
	if parts := d.rowParts * d.columnParts; c.Out/parts >= max(x.tiles(), d.kernels.Width) { // the weights are most of the traffic
		d.rowParts, d.columnParts = 1, parts
	}
	defer d.matchBuffers()
	tiles, width := ceilDiv(x.tiles(), d.rowParts), d.kernels.Width
	height := blockHeight(tiles, max(x.Channels, min(ceilDiv(ceilDiv(c.Out, width), d.columnParts)*width, c.Out)))
	d.winograd.height = height
	switch {
	case d.columnParts > 1 && height == x.tiles():
		d.queue.Reset(d.columnParts, width, maxPieceColumns, func(part int) (int, int) { return cut(c.Out, width, part, d.columnParts) })
		return d.shareWinograd((*panelConvolution[T])(d))
	case d.rowParts*d.columnParts == 1:
		d.queueRows(x.tiles(), height, height)
	default:
		d.queueRows(x.tiles(), min(minPieceTiles, height), height)
	}
	return d.shareWinograd((*tileConvolution[T])(d))
}

// blockHeight returns how many of a thread's tiles make a block.
func blockHeight(tiles, channels int) int {
	height := pointElements / channels
	if height < minBlockTiles/2 {
		height = minBlockTiles
	}
	if tiles < 4*height {
		return evenly(tiles, height)
	}
	return height
}

func (d *Driver[T]) shareWinograd(task parallel.Task) error {
	parts := d.prepare()
	err := parallel.For(parts, task)
	for i := range parts {
		d.workspaces[i].release()
		d.workspaces[i].tiles = kernel.Tiles[T]{}
	}
	d.winograd = winograd[T]{}
	return err
}

// weightTransform is a Driver as a parallel.Task.
type weightTransform[T rltools.Float] Driver[T]

func (s *weightTransform[T]) Run(part int) {
	const taps, rowsAtOnce = 9, 32
	c, w, width := &s.winograd, &s.workspaces[part], s.winograd.packing.width
	in, t := c.X.Channels, &w.tiles
	first, columns := cut(c.Out, width, part, s.columnParts)
	t.PointStride, t.PointStep = c.packing.setSize, width
	for k := 0; k < in; k += rowsAtOnce {
		for j := first; j < first+columns; j += width {
			t.Count, t.Channels, t.Points = min(rowsAtOnce, in-k), min(width, c.Out-j), &c.points[c.packing.at(0, k, j)]
			for tap := range taps {
				if !c.flipped {
					t.Cells[tap], t.CellStep = &c.Weights[(tap*in+k)*c.Out+j], c.Out
					continue
				}
				t.Cells[tap], t.CellStep = &reserve(&w.patches, taps*rowsAtOnce*width)[tap*rowsAtOnce*width], width
				w.kernels.Transpose(kernel.Move[T]{
					Rows: t.Channels, Columns: t.Count, Dst: t.Cells[tap], DstStride: width,
					Src: &c.Weights[((taps-1-tap)*c.Out+j)*in+k], SrcStride: in,
				})
			}
			w.kernels.Winograd.Weights(t)
		}
	}
}

// tileConvolution is a Driver as a parallel.Task whose pieces are blocks of tiles.
type tileConvolution[T rltools.Float] Driver[T]

func (s *tileConvolution[T]) Run(part int) {
	c, w := &s.winograd, &s.workspaces[part]
	for tiles, ok := s.queue.Take(part); ok; tiles, ok = s.queue.Take(part) {
		j, n := cut(c.Out, s.kernels.Width, tiles.Owner%s.columnParts, s.columnParts)
		if n <= 0 {
			continue
		}
		// Each point's sums take the place of the previous point's inputs.
		sums := newPointBlock(&w.packedA, kernel.Points+1, c.height, max(c.X.Channels, n))
		inputs := sums
		inputs.data = sums.data[sums.stride:]
		w.transform(s.kernels.Winograd.Input, &inputs, c.X.inputSquares(0, c.X.Channels), tiles.First, tiles.Count)
		w.finishTiles(c, &sums, &inputs, tiles.First, tiles.Count, j, n)
	}
}

// panelConvolution is tileConvolution for a single block of tiles. Its pieces are columns of the weights.
type panelConvolution[T rltools.Float] Driver[T]

func (s *panelConvolution[T]) Run(part int) {
	c, w, tiles := &s.winograd, &s.workspaces[part], s.winograd.height
	var inputs pointBlock[T]
	for columns, ok := s.queue.Take(part); ok; columns, ok = s.queue.Take(part) {
		if inputs.data == nil {
			inputs = newPointBlock(&w.packedA, kernel.Points, tiles, c.X.Channels)
			w.transform(s.kernels.Winograd.Input, &inputs, c.X.inputSquares(0, c.X.Channels), 0, tiles)
		}
		sums := newPointBlock(&w.packedB, kernel.Points, tiles, columns.Count)
		w.finishTiles(c, &sums, &inputs, 0, tiles, columns.First, columns.Count)
	}
}

// finishTiles computes n columns from j on, of the tiles whose transformed inputs it is given.
func (w *workspace[T]) finishTiles(c *winograd[T], sums, inputs *pointBlock[T], first, tiles, j, n int) {
	for point := range kernel.Points {
		rows := tiles
		if point >= firstLowerPoint {
			rows -= c.X.overhanging(first, tiles)
		}
		if rows > 0 {
			w.multiplyPoint(c, sums, inputs, point, rows, j, n)
		}
	}
	result := Product[T]{C: c.Y, CStride: c.Out, Activation: c.Activation, Pre: c.Pre}
	output := w.kernels.Winograd.Output
	if result.fused() && c.Activation == rltools.ReLU {
		output = w.kernels.Winograd.RectifiedOutput
	}
	outputs := c.X.outputSquares(result.sums(), c.Out, j, n)
	outputs.written = true
	w.transform(output, sums, outputs, first, tiles)
	if !result.fused() {
		outputs.eachLine(first, tiles, func(cell, cells int) { w.activate(&result, cell, cells, j, n) })
	}
}

// multiplyPoint sets one point of sums to that of inputs times n columns of its weights, from j0 on.
func (w *workspace[T]) multiplyPoint(c *winograd[T], sums, inputs *pointBlock[T], point, rows, j0, n int) {
	b, in, width := &w.block, c.X.Channels, c.packing.width
	depth := w.passDepth(in)
	w.watch.Poll()
	*b = kernel.Block[T]{Rows: rows, ARowStride: inputs.step, ADepthStride: 1, BStride: width, CStride: sums.step}
	for j := j0; j < j0+n; j += width {
		b.C, b.Columns = sums.at(point, j-j0), min(width, j0+n-j)
		for k := 0; k < in; k += depth {
			b.A, b.B, b.Depth = inputs.at(point, k), &c.points[c.packing.at(point, k, j)], min(depth, in-k)
			b.Accumulate, b.Bias = k > 0, nil
			if k+depth < in || j+width < j0+n {
				b.Next = &c.points[c.packing.at(point, k+b.Depth, j)]
			} else {
				b.Next = &c.points[c.packing.at((point+1)%kernel.Points, 0, j0)]
			}
			if k == 0 && point == sharedPoint && c.Bias != nil {
				b.Bias = &c.Bias[j]
			}
			w.kernels.Panel(b)
		}
	}
}
