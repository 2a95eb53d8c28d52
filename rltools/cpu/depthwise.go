package cpu

import (
	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
	"hyperdrone/rltools/cpu/internal/parallel"
)

const (
	// minDepthwiseWork is the vector multiply-adds that repay moving images to another core.
	minDepthwiseWork = 1 << 17
	// A kernel's gradient is summed in three levels: termsPerSum products, then sumsPerMerge such
	// sums, and the rest in float64.
	termsPerSum  = 64
	sumsPerMerge = 64
)

func (d *device[T]) depthwiseConv(op *backend.DynamicConv, y backend.Buffer) {
	t := d.newDepthwiseTask(op)
	t.y = operand[T](y, op.Images*t.slider.outSize)
	t.x, t.weights = operand[T](op.X, op.Images*t.slider.inSize), operand[T](op.Kernels, op.Images*t.kernelSize)
	d.runDepthwise(t)
}

func (d *device[T]) depthwiseConvBackward(op *backend.DynamicConv, dx, dKernels, dy backend.Buffer) {
	t := d.newDepthwiseTask(op)
	t.dy = operand[T](dy, op.Images*t.slider.outSize)
	if t.dx = optional[T](dx, op.Images*t.slider.inSize); t.dx != nil {
		t.weights = operand[T](op.Kernels, op.Images*t.kernelSize)
	}
	if t.dWeights = optional[T](dKernels, op.Images*t.kernelSize); t.dWeights != nil {
		t.x = operand[T](op.X, op.Images*t.slider.inSize)
	}
	d.runDepthwise(t)
}

// depthwiseTask computes whichever results are not nil. Each image belongs to one part, so results
// do not depend on the number of threads.
type depthwiseTask[T rltools.Float] struct {
	kernels                         *kernel.Set[T]
	slider                          slider[T]
	images, parts, taps, kernelSize int
	x, weights, dy                  []T
	y, dx, dWeights                 []T
	values                          []T       // two kernels for each part
	sums                            []float64 // one
}

func (d *device[T]) newDepthwiseTask(op *backend.DynamicConv) depthwiseTask[T] {
	taps := op.Taps()
	t := depthwiseTask[T]{kernels: d.kernels, slider: newSlider[T](&op.Window, d.watch), images: op.Images, taps: taps, kernelSize: taps * op.Channels}
	work := float64(op.Images) * float64(t.slider.outSize) * float64(taps) / float64(d.kernels.Lanes)
	t.parts = int(max(min(work/minDepthwiseWork, float64(min(op.Images, parallel.Threads()))), 1))
	return t
}

func (d *device[T]) runDepthwise(t depthwiseTask[T]) {
	if !d.makeRoom(2*t.parts, t.kernelSize, t.parts, t.kernelSize) {
		return
	}
	t.values, t.sums = d.channel.values.all, d.channel.sums.all
	d.channel.depthwise = t
	d.note(parallel.For(t.parts, &d.channel.depthwise))
	d.channel.depthwise = depthwiseTask[T]{} // the operands may be the caller's to free
}

func (t *depthwiseTask[T]) Run(part int) {
	s, size, room := t.slider, t.kernelSize, backend.Align(t.kernelSize)
	weights := t.values[2*part*room:][:size] // [taps, channels]
	gradient := kernelGradient[T]{kernels: t.kernels, recent: t.values[(2*part+1)*room:][:size], total: t.sums[part*room:][:size]}
	for image := t.images * part / t.parts; image < t.images*(part+1)/t.parts; image++ {
		in, out := image*s.inSize, image*s.outSize
		if t.weights != nil {
			t.transpose(weights, t.weights[image*size:], s.channels, t.taps)
		}
		if t.dWeights != nil {
			gradient.reset()
		}
		for band := range s.bands {
			if t.dx != nil {
				s.aimBackward(band)
				s.correlate(t.kernels, t.dx[in:], t.dy[out:], weights, false)
			}
			s.aimForward(band)
			if t.y != nil {
				s.correlate(t.kernels, t.y[out:], t.x[in:], weights, false)
			}
			if t.dWeights != nil {
				gradient.add(&s, t.dy[out:], t.x[in:])
			}
		}
		if t.dWeights != nil {
			t.transpose(t.dWeights[image*size:], gradient.result(), t.taps, s.channels)
		}
	}
}

func (t *depthwiseTask[T]) transpose(dst, src []T, rows, columns int) {
	t.kernels.Transpose(kernel.Move[T]{Rows: rows, Columns: columns, Dst: &dst[0], Src: &src[0], DstStride: rows, SrcStride: columns})
}

// kernelGradient sums the gradient of one image's kernels, as [taps, channels].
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
				if g.count++; g.count%sumsPerMerge == 0 {
					g.merge()
				}
			}
		}
	}
}

func (g *kernelGradient[T]) merge() {
	if g.count == sumsPerMerge {
		clear(g.total)
	}
	for i, v := range g.recent {
		g.total[i] += float64(v)
	}
	clear(g.recent)
}

func (g *kernelGradient[T]) result() []T {
	if g.count >= sumsPerMerge {
		for i, v := range g.total {
			g.recent[i] = T(v + float64(g.recent[i]))
		}
	}
	return g.recent
}
