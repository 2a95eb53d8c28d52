package cpu

import (
	"unsafe"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

// suitsLines reports whether the kernels for whole rows can take a depthwise window. A row's products make
// one sum of the gradient, which limits its width.
func suitsLines[T rltools.Float](kernels *kernel.Set[T], w *backend.Window) bool {
	// They walk along four rows once for each vector, so those cache lines must stay in the first-level
	// cache. Cells that are a multiple of 2ⁿ lines apart can use only 1/2ⁿ of it.
	const rows, cacheLines, lineElements = 4, 512, 16
	one, crowding := [2]int{1, 1}, max(w.Channels&-w.Channels/lineElements, 1)
	return kernels.Lines.Filter != nil && w.Kernel == [2]int{3, 3} && w.Stride == one && w.Padding == one && !w.Dilated() &&
		w.Height >= 2 && kernel.MinLineCells <= w.Width && w.Width <= termsPerSum && w.Channels%kernels.Lanes == 0 &&
		rows*w.Width*crowding < cacheLines && w.Width*w.Channels <= stencilWork/w.Taps()
}

// eachLine runs a kernel on the rows of the selected band. l has the operands that all rows share, and
// source, y and x start at the image.
func (s *slider[T]) eachLine(run func(kernel.Line[T]), l kernel.Line[T], source, y, x []T, gradient *kernelGradient[T]) {
	l.Cells, l.Channels = s.columns.In, s.channels
	for row := s.rows.from; row < s.rows.to; row++ {
		s.watch.Poll()
		at := row * l.Cells * l.Channels
		l.Source, l.Top, l.Bottom = &source[at], row == 0, row == s.rows.In-1
		if y != nil {
			l.Y = &y[at]
		}
		if x != nil {
			l.X = &x[at]
		}
		if run(l); x != nil {
			gradient.countSum()
		}
	}
}

// filterLines is correlate, forward.
func (s *slider[T]) filterLines(kernels *kernel.Set[T], y, x []T, f filter[T]) {
	l := kernel.Line[T]{W: &f.weights[0], TapStep: s.channels, Bias: unsafe.SliceData(f.biases), ReLU: f.relu}
	s.eachLine(kernels.Lines.Filter, l, x, y, nil, nil)
}

// backwardLines computes the selected rows' gradients in one pass over dy, which meets the taps in reverse.
func (t *depthwiseTask[T]) backwardLines(s *slider[T], image int, weights []T, gradient *kernelGradient[T]) {
	at, lastTap, lines := image*s.inSize, t.kernelSize-s.channels, &t.kernels.Lines
	l, dy := kernel.Line[T]{TapStep: -s.channels, DW: &gradient.recent[lastTap]}, t.dy[at:]
	if t.dx != nil {
		l.W = &weights[lastTap]
	}
	switch {
	case t.dWeights == nil:
		s.eachLine(lines.Filter, l, dy, t.dx[at:], nil, nil)
	case t.dx == nil:
		s.eachLine(lines.Gradient, l, dy, nil, t.x[at:], gradient)
	default:
		s.eachLine(lines.Both, l, dy, t.dx[at:], t.x[at:], gradient)
	}
}
