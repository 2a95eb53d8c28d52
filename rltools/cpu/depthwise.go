package cpu

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/parallel"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

const (
	// minDepthwiseWork is the vector multiply-adds that are worth a second thread.
	minDepthwiseWork = 1 << 15
	// A kernel's gradient is summed in three levels: termsPerSum products, then sumsPerMerge such
	// sums, and the rest in float64.
	termsPerSum  = 64
	sumsPerMerge = 64
)

// depthwiseConv repeats each input channel for each of its outputs, if it has several.
func (d *device[T]) depthwiseConv(op *backend.Conv) {
	t, size := d.newDepthwiseTask(&op.Window, op.Out), op.OutCells()*op.Out
	t.weights, t.biases, t.activation = operand[T](op.Weights, t.kernelSize), optional[T](op.Biases, op.Out), op.Activation
	t.x, t.y, t.pre = operand[T](op.X, op.InSize()), operand[T](op.Y, size), optional[T](op.Pre, size)
	if multiplier := op.Out / op.Channels; multiplier > 1 {
		if !d.roomToRearrange(1, op.InCells()*op.Out) {
			return
		}
		t.x = repeatEach(d.rearranged.take(op.InCells()*op.Out), t.x, multiplier)
	}
	d.runDepthwise(t)
}

func (d *device[T]) depthwiseConvBackward(op *backend.ConvBackward, dz []T) {
	t, dx := d.newDepthwiseTask(&op.Window, op.Out), optional[T](op.DX, op.InSize())
	if t.dy, t.dx = dz, dx; dx != nil {
		t.weights = operand[T](op.Weights, t.kernelSize)
	}
	if t.dWeights = optional[T](op.DWeights, t.kernelSize); t.dWeights != nil {
		t.x = operand[T](op.X, op.InSize())
	}
	multiplier, size := op.Out/op.Channels, op.InCells()*op.Out
	if multiplier == 1 {
		d.runDepthwise(t)
		return
	}
	if !d.roomToRearrange(2, size) {
		return
	}
	if t.x = repeatEach(d.rearranged.take(size), t.x, multiplier); dx != nil {
		t.dx = d.rearranged.take(size)
	}
	d.runDepthwise(t)
	for i := range dx {
		var sum float64
		for _, v := range t.dx[i*multiplier:][:multiplier] {
			sum += float64(v)
		}
		dx[i] = T(sum)
	}
}

// repeatEach fills dst with each element of src, several times in a row.
func repeatEach[T rltools.Float](dst, src []T, times int) []T {
	for i, v := range src {
		run := dst[i*times:][:times]
		for j := range run {
			run[j] = v
		}
	}
	return dst
}

func (d *device[T]) dynamicDepthwise(op *backend.DynamicConv, y backend.Buffer) {
	t := d.newDepthwiseTask(&op.Window, op.Channels)
	t.dynamic, t.y = true, operand[T](y, op.OutCells()*op.Channels)
	t.x, t.weights = operand[T](op.X, op.InSize()), operand[T](op.Kernels, op.Images*t.kernelSize)
	d.runDepthwise(t)
}

func (d *device[T]) dynamicDepthwiseBackward(op *backend.DynamicConv, dx, dKernels, dy backend.Buffer) {
	t := d.newDepthwiseTask(&op.Window, op.Channels)
	t.dynamic, t.dy = true, operand[T](dy, op.OutCells()*op.Channels)
	if t.dx = optional[T](dx, op.InSize()); t.dx != nil {
		t.weights = operand[T](op.Kernels, op.Images*t.kernelSize)
	}
	if t.dWeights = optional[T](dKernels, op.Images*t.kernelSize); t.dWeights != nil {
		t.x = operand[T](op.X, op.InSize())
	}
	d.runDepthwise(t)
}

// depthwiseTask filters each channel alone, and computes whichever results are not nil.
type depthwiseTask[T rltools.Float] struct {
	kernels                         *kernel.Set[T]
	slider                          slider[T]
	images, parts, taps, kernelSize int
	// If dynamic, weights is [images, channels, taps], dWeights is overwritten, and threads take whole images.
	// Otherwise it is [taps, channels], dWeights is added to, and threads take rows.
	dynamic                bool
	byLines                bool
	activation             rltools.Activation
	x, weights, biases, dy []T
	y, pre, dx, dWeights   []T
	values                 []T       // two kernels for each part
	sums                   []float64 // one
}

func (d *device[T]) newDepthwiseTask(w *backend.Window, channels int) depthwiseTask[T] {
	window := *w
	window.Channels = channels
	return depthwiseTask[T]{
		kernels: d.kernels, slider: newSlider[T](&window, d.watch), byLines: suitsLines(d.kernels, &window),
		images: w.Images, taps: w.Taps(), kernelSize: w.Taps() * channels,
	}
}

func (d *device[T]) runDepthwise(t depthwiseTask[T]) {
	jobs := t.images
	if !t.dynamic {
		jobs *= t.slider.bandCount()
	}
	work := float64(t.images) * float64(t.slider.outSize) * float64(t.taps) / float64(d.kernels.Lanes)
	t.parts = int(max(min(work/minDepthwiseWork, float64(min(jobs, parallel.Threads()))), 1))
	if !d.makeRoom(2*t.parts, t.kernelSize, t.parts, t.kernelSize) {
		return
	}
	t.values, t.sums = d.channel.values.all, d.channel.sums.all
	d.channel.depthwise = t
	d.note(parallel.For(t.parts, &d.channel.depthwise))
	d.channel.depthwise = depthwiseTask[T]{} // the operands may be the caller's to free
	if !t.dynamic && t.dWeights != nil {
		for part := range t.parts {
			_, gradient := t.scratch(part)
			d.kernels.Blend(t.dWeights, gradient.recent, 1, 1)
		}
	}
}

// scratch returns a part's room for weights and for their gradient, both [taps, channels].
func (t *depthwiseTask[T]) scratch(part int) ([]T, kernelGradient[T]) {
	size, room := t.kernelSize, backend.Align(t.kernelSize)
	return t.values[2*part*room:][:size], kernelGradient[T]{kernels: t.kernels, recent: t.values[(2*part+1)*room:][:size], total: t.sums[part*room:][:size]}
}

func (t *depthwiseTask[T]) Run(part int) {
	s, height := t.slider, t.slider.rows.out
	weights, gradient := t.scratch(part)
	// run takes some rows of output, counted through all the images, and leaves their gradient in gradient.recent.
	run := func(from, to int, weights []T) {
		if t.dWeights != nil {
			gradient.reset()
			defer gradient.finish()
		}
		for i := from; i < to; i += s.band {
			s.band = min(t.slider.band, to-i, height-i%height)
			t.runBand(&s, i/height, i%height, weights, &gradient)
		}
	}
	if !t.dynamic {
		run(t.images*height*part/t.parts, t.images*height*(part+1)/t.parts, t.weights)
		return
	}
	for image := t.images * part / t.parts; image < t.images*(part+1)/t.parts; image++ {
		if t.weights != nil {
			t.transpose(weights, t.weights[image*t.kernelSize:], s.channels, t.taps)
		}
		run(image*height, (image+1)*height, weights)
		if t.dWeights != nil {
			t.transpose(t.dWeights[image*t.kernelSize:], gradient.recent, t.taps, s.channels)
		}
	}
}

func (t *depthwiseTask[T]) runBand(s *slider[T], image, band int, weights []T, gradient *kernelGradient[T]) {
	in, out := image*s.inSize, image*s.outSize
	if t.byLines && t.dy != nil {
		s.aimForward(band)
		t.backwardLines(s, image, weights, gradient)
		return
	}
	if t.dx != nil {
		s.aimBackward(band)
		s.correlate(t.kernels, t.dx[in:], t.dy[out:], filter[T]{weights: weights})
	}
	s.aimForward(band)
	if t.y != nil {
		sums, fused := t.y, t.pre == nil && t.activation <= rltools.ReLU
		if t.pre != nil {
			sums = t.pre
		}
		if f := (filter[T]{weights: weights, biases: t.biases, relu: fused && t.activation == rltools.ReLU}); t.byLines {
			s.filterLines(t.kernels, sums[out:], t.x[in:], f)
		} else {
			s.correlate(t.kernels, sums[out:], t.x[in:], f)
		}
		if line := s.columns.out * s.channels; !fused {
			from, to := out+s.rows.from*line, out+s.rows.to*line
			t.kernels.Activate[t.activation](t.y[from:to], sums[from:to])
		}
	}
	if t.dWeights != nil {
		gradient.add(s, t.dy[out:], t.x[in:])
	}
}

func (t *depthwiseTask[T]) transpose(dst, src []T, rows, columns int) {
	t.kernels.Transpose(kernel.Move[T]{Rows: rows, Columns: columns, Dst: &dst[0], Src: &src[0], DstStride: rows, SrcStride: columns})
}

// kernelGradient sums the gradient of some weights, as [taps, channels].
type kernelGradient[T rltools.Float] struct {
	kernels *kernel.Set[T]
	recent  []T
	total   []float64 // meaningful once count has reached sumsPerMerge
	count   int
}

func (g *kernelGradient[T]) reset() {
	clear(g.recent)
	g.count = 0
}

// add takes in the selected cells. It is the forward stencil with cells and taps exchanged, and dy
// as the weights.
func (g *kernelGradient[T]) add(s *slider[T], dy, x []T) {
	for p := range s.stencils {
		if p.empty() {
			continue
		}
		p.alignTaps()
		exchanged := kernel.Stencil[T]{
			Channels: p.Channels, Y: &g.recent[p.w], Accumulate: true,
			Lines:   kernel.Loop{Count: p.Rows.Count, Y: p.Rows.W, X: p.Rows.X},
			Cells:   kernel.Loop{Count: p.Columns.Count, Y: p.Columns.W, X: p.Columns.X},
			Rows:    kernel.Loop{X: p.Lines.X, W: p.Lines.Y},
			Columns: kernel.Loop{X: p.Cells.X, W: p.Cells.Y},
		}
		lines := max(termsPerSum/p.Cells.Count, 1)
		for i := 0; i < p.Lines.Count; i += lines {
			for j := 0; j < p.Cells.Count; j += termsPerSum {
				exchanged.Rows.Count, exchanged.Columns.Count = min(lines, p.Lines.Count-i), min(termsPerSum, p.Cells.Count-j)
				exchanged.X, exchanged.W = &x[p.x+i*p.Lines.X+j*p.Cells.X], &dy[p.y+i*p.Lines.Y+j*p.Cells.Y]
				g.kernels.Correlate(exchanged)
				g.countSum()
			}
		}
	}
}

// countSum follows each addition to recent, and moves that into total when it holds enough.
func (g *kernelGradient[T]) countSum() {
	if g.count++; g.count%sumsPerMerge != 0 {
		return
	}
	if g.count == sumsPerMerge {
		clear(g.total)
	}
	for i, v := range g.recent {
		g.total[i] += float64(v)
	}
	clear(g.recent)
}

// finish leaves the whole sum in recent.
func (g *kernelGradient[T]) finish() {
	if g.count >= sumsPerMerge {
		for i, v := range g.total {
			g.recent[i] = T(v + float64(g.recent[i]))
		}
	}
}
