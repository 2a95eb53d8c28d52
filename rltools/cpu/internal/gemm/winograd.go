package gemm

import (
	"hyperdrone/internal/parallel"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

const (
	// Transforming the images is worthwhile from so many channels, both in and out, at strides 1 and 2.
	minWinogradChannels, minStridedChannels = 16, 48
	// Transforming the weights is worthwhile from minWinogradTiles, or twice that above nearPairs of channels.
	minWinogradTiles, nearPairs = 32, 128 << 10
	// The weights of up to cachedPairs of channels stay in the second-level cache.
	cachedPairs = 4 << 10
	// pointElements bounds one point of a block of tiles, so that all of them stay in the second-level cache.
	pointElements = 3 << 10
	// minBlockTiles is a block's size when the weights fit in no cache, so that each fetch serves many tiles.
	minBlockTiles = 64
	// minPartTiles is the fewest for which a thread reads all the weights.
	minPartTiles = 24
)

// winograd is the job that a Driver shares among threads.
type winograd[T rltools.Float] struct {
	Convolution[T]
	// flipped says that Weights is [taps, Out, X.Channels], with the taps in reverse.
	flipped bool
	// points is the transformed weights.
	points  []T
	packing packing
}

func (d *Driver[T]) allowsWinograd(x *Patches[T]) bool {
	return d.kernels.Winograd.WeightGradient != nil && !x.Direct && !x.Dilated()
}

// suitsWinograd reports whether it saves enough multiplications, and has that many tiles.
func (d *Driver[T]) suitsWinograd(x *Patches[T], out, minTiles int) bool {
	if !d.allowsWinograd(x) || x.Kernel != [2]int{3, 3} || x.tiles() < minTiles {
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
// Only stride 1 has the transforms for gradients.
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
	switch parts := d.rowParts * d.columnParts; {
	case x.tiles() >= parts*minPartTiles && x.Channels*c.Out <= nearPairs: // a thread finds its rows in its own cache
		d.rowParts, d.columnParts = parts, 1
	case c.Out/parts >= max(x.tiles(), d.kernels.Width): // the weights are most of the traffic
		d.rowParts, d.columnParts = 1, parts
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
		d.workspaces[i].upcoming.set()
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

// tileConvolution is a Driver as a parallel.Task.
type tileConvolution[T rltools.Float] Driver[T]

func (s *tileConvolution[T]) Run(part int) {
	c, w := &s.winograd, &s.workspaces[part]
	first, tiles := cut(c.X.tiles(), 1, part/s.columnParts, s.rowParts)
	j, n := cut(c.Out, s.kernels.Width, part%s.columnParts, s.columnParts)
	if tiles == 0 || n <= 0 {
		return
	}
	widest := max(c.X.Channels, n)
	height := blockHeight(tiles, widest)
	block := newPointBlock(&w.packedA, len(c.X.points())+1, height, widest)
	for i := first; i < first+tiles; i += height {
		w.convolveBlock(c, &block, i, min(height, first+tiles-i), j, n, i > first && c.X.Channels*c.Out <= cachedPairs)
	}
}

// convolveBlock computes n columns of some tiles, from j on. Its products fetch the weights or, if those
// are cached, the images.
func (w *workspace[T]) convolveBlock(c *winograd[T], sums *pointBlock[T], first, tiles, j, n int, cached bool) {
	// The inputs start one point later, so that each sum takes the place of inputs that have been used.
	inputs, transforms := *sums, w.transforms(&c.X)
	inputs.data = sums.data[sums.stride:]
	result := Product[T]{C: c.Y, CStride: c.Out, Activation: c.Activation, Pre: c.Pre}
	x, outputs := c.X.inputSquares(0, c.X.Channels), c.X.outputSquares(result.sums(), c.Out, j, n)
	w.transform(transforms.Input, &inputs, x, first, tiles)
	if cached {
		w.upcoming.set(outputs.newRows(first, tiles), x.newRows(first+tiles, tiles))
	}
	for i, p := range c.X.points() {
		rows := tiles
		if p.lower {
			rows -= c.X.overhanging(first, tiles)
		}
		if rows > 0 {
			w.multiplyPoint(c, sums, &inputs, i, rows, j, n)
		}
	}
	output := transforms.Output
	if result.fused() && c.Activation == rltools.ReLU {
		output = transforms.RectifiedOutput
	}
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
			b.Accumulate, b.Bias, b.NextLength = p.adds || k > 0, nil, 0
			switch {
			case w.upcoming.waiting():
				w.upcoming.give(b, ceilDiv((len(points)-i)*n-(j-j0), width))
			case k+depth < in || j+width < j0+n:
				b.Next = &c.points[c.packing.at(p.weights, k+b.Depth, j)]
			default:
				b.Next = &c.points[c.packing.at(points[(i+1)%len(points)].weights, 0, j0)]
			}
			if k == 0 && p.shared && c.Bias != nil {
				b.Bias = &c.Bias[j]
			}
			w.kernels.Panel(b)
		}
	}
}
