package gemm

import (
	"hyperdrone/internal/parallel"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

// Winograd's F(2×2, 3×3) computes a tile of 2×2 outputs with 16 multiplications for each pair of
// channels, instead of 36. Inputs and weights are transformed to 16 points, each point is a matrix
// product over the channels, and the sums are transformed back.
//
// At stride 2 it takes 25. Along one axis, with inputs d and weights g, the two outputs share a product:
//
//	y0 = (d0-d2)·g0 + d1·g1 + d2·(g0+g2)
//	y1 = d2·(g0+g2) + d3·g1 + (d4-d2)·g2
//
// Larger tiles would save more, but would let an input's size or NaN reach outputs beyond its windows.

const (
	// Transforming the images is worthwhile from minWinogradChannels, both in and out.
	minWinogradChannels, minStridedChannels = 16, 32
	// Transforming the weights is worthwhile from minWinogradTiles, or twice that above nearPairs of channels.
	minWinogradTiles, nearPairs = 32, 128 << 10
	// pointElements bounds one point of a block of tiles, so that all 16 stay in the second-level cache.
	pointElements = 3 << 10
	// minBlockTiles is a block's size when the weights fit in no cache, so that each fetch serves many tiles.
	minBlockTiles = 64
	// A thread's last pieces of work have minPieceTiles, or one panel, and its first at most maxPieceColumns.
	minPieceTiles, maxPieceColumns = 12, 64
)

// point says what becomes of one point of the inputs.
type point struct {
	// It is multiplied by this point of the weights, and sets this sum or adds to it.
	weights, sum int
	adds         bool
	// shared says that every output of a tile takes it once, which makes it the place for the bias.
	shared bool
	// lower says that it reaches only the lower two outputs.
	lower bool
}

// pointsByStride is for strides 1 and 2.
var pointsByStride = [2][]point{
	onBothAxes([]point{{weights: 0, sum: 0}, {weights: 1, sum: 1, shared: true}, {weights: 2, sum: 2}, {weights: 3, sum: 3, lower: true}}),
	onBothAxes([]point{
		{weights: 0, sum: 0}, {weights: 1, sum: 0, adds: true}, {weights: 2, sum: 1, shared: true},
		{weights: 1, sum: 2, lower: true}, {weights: 3, sum: 2, adds: true, lower: true},
	}),
}

func onBothAxes(axis []point) (square []point) {
	last := axis[len(axis)-1]
	for _, y := range axis {
		for _, x := range axis {
			square = append(square, point{
				weights: y.weights*(last.weights+1) + x.weights, sum: y.sum*(last.sum+1) + x.sum,
				adds: y.adds || x.adds, shared: y.shared && x.shared, lower: y.lower,
			})
		}
	}
	return square
}

func (x *Patches[T]) points() []point { return pointsByStride[x.Stride[0]-1] }

func (w *workspace[T]) transforms(x *Patches[T]) *kernel.Transforms[T] {
	return &w.kernels.Winograd.ByStride[x.Stride[0]-1]
}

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

// suitsWinograd reports whether it saves enough multiplications, and has that many tiles.
func (d *Driver[T]) suitsWinograd(x *Patches[T], out, minTiles int) bool {
	if d.kernels.Winograd.WeightGradient == nil || x.Direct || x.Kernel != [2]int{3, 3} || x.Dilated() || x.tiles() < minTiles {
		return false
	}
	switch channels := min(x.Channels, out); x.Stride {
	case [2]int{1, 1}:
		return channels >= minWinogradChannels && 8*x.tiles() <= 3*x.Rows()
	case [2]int{2, 2}:
		return channels >= minStridedChannels && 3*x.tiles() <= x.Rows()
	default:
		return false
	}
}

// suitsWinogradOnce is suitsWinograd for a call that has to transform the weights, or their gradient.
func (d *Driver[T]) suitsWinogradOnce(x *Patches[T], out int) bool {
	minTiles := minWinogradTiles
	if x.Channels*out > nearPairs {
		minTiles *= 2
	}
	return x.Stride[0] == 1 && d.suitsWinograd(x, out, minTiles)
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
	d.rowParts, d.columnParts = d.grid(&Product[T]{M: x.tiles(), N: c.Out, K: len(x.points()) * x.Channels})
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
			w.transforms(&c.X).Weights(t)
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
		// Each sum takes the place of inputs that have been used.
		sums := newPointBlock(&w.packedA, len(c.X.points())+1, c.height, max(c.X.Channels, n))
		inputs := sums
		inputs.data = sums.data[sums.stride:]
		w.transform(w.transforms(&c.X).Input, &inputs, c.X.inputSquares(0, c.X.Channels), tiles.First, tiles.Count)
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
			inputs = newPointBlock(&w.packedA, len(c.X.points()), tiles, c.X.Channels)
			w.transform(w.transforms(&c.X).Input, &inputs, c.X.inputSquares(0, c.X.Channels), 0, tiles)
		}
		sums := newPointBlock(&w.packedB, kernel.Points, tiles, columns.Count)
		w.finishTiles(c, &sums, &inputs, 0, tiles, columns.First, columns.Count)
	}
}

// finishTiles computes n columns from j on, of the tiles whose transformed inputs it is given.
func (w *workspace[T]) finishTiles(c *winograd[T], sums, inputs *pointBlock[T], first, tiles, j, n int) {
	for i, p := range c.X.points() {
		rows := tiles
		if p.lower {
			rows -= c.X.overhanging(first, tiles)
		}
		if rows > 0 {
			w.multiplyPoint(c, sums, inputs, i, rows, j, n)
		}
	}
	result := Product[T]{C: c.Y, CStride: c.Out, Activation: c.Activation, Pre: c.Pre}
	output := w.transforms(&c.X).Output
	if result.fused() && c.Activation == rltools.ReLU {
		output = w.transforms(&c.X).RectifiedOutput
	}
	outputs := c.X.outputSquares(result.sums(), c.Out, j, n)
	outputs.written = true
	w.transform(output, sums, outputs, first, tiles)
	if !result.fused() {
		outputs.eachLine(first, tiles, func(cell, cells int) { w.activate(&result, cell, cells, j, n) })
	}
}

// multiplyPoint multiplies point i of the inputs by n columns of its weights, from j0 on.
func (w *workspace[T]) multiplyPoint(c *winograd[T], sums, inputs *pointBlock[T], i, rows, j0, n int) {
	b, in, width, points := &w.block, c.X.Channels, c.packing.width, c.X.points()
	p, depth := &points[i], w.passDepth(in)
	w.watch.Poll()
	*b = kernel.Block[T]{Rows: rows, ARowStride: inputs.step, ADepthStride: 1, BStride: width, CStride: sums.step}
	for j := j0; j < j0+n; j += width {
		b.C, b.Columns = sums.at(p.sum, j-j0), min(width, j0+n-j)
		for k := 0; k < in; k += depth {
			b.A, b.B, b.Depth = inputs.at(i, k), &c.points[c.packing.at(p.weights, k, j)], min(depth, in-k)
			b.Accumulate, b.Bias = p.adds || k > 0, nil
			if k+depth < in || j+width < j0+n {
				b.Next = &c.points[c.packing.at(p.weights, k+b.Depth, j)]
			} else {
				b.Next = &c.points[c.packing.at(points[(i+1)%len(points)].weights, 0, j0)]
			}
			if k == 0 && p.shared && c.Bias != nil {
				b.Bias = &c.Bias[j]
			}
			w.kernels.Panel(b)
		}
	}
}
