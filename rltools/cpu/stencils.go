package cpu

import (
	"math"
	"unsafe"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/interrupt"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

// bandElements is the size of a band of image rows, a few of which fit the second-level cache.
const bandElements = 16 << 10

// A stencil is one call of a kernel, which Ctrl-C cannot stop. So it has at most about stencilWork
// multiply-adds, unless that leaves fewer than leastCells along an axis, which kernels take together.
var stencilWork = 1 << 24 // tests lower it

const leastCells = 4

// slidingAxis is one axis of a window, with the range of cells to visit. Forward, those are output
// cells and their taps read the input. Backward, they are input cells and their taps read the output.
type slidingAxis struct {
	backend.WindowAxis
	out      int
	backward bool
	from, to int
	longest  int // stretch
	// The taps that read one input cell are tapStep apart, and their windows outStep.
	tapStep, outStep int
}

func (a *slidingAxis) set(axis backend.WindowAxis) {
	a.WindowAxis, a.out, a.longest = axis, axis.Out(), math.MaxInt
	a.tapStep, a.outStep = axis.Stride, axis.Dilation
	if axis.Dilation > 1 {
		divisor := axis.Stride // becomes the greatest that it has in common with the dilation
		for rest := axis.Dilation; rest > 0; {
			divisor, rest = rest, divisor%rest
		}
		a.tapStep, a.outStep = axis.Stride/divisor, axis.Dilation/divisor
	}
}

// stretch is a range of cells along an axis whose windows are clipped in the same way.
type stretch struct {
	cell, cells int // the first, and how many
	tap, taps   int // in the kernel; taps is below 1 if nothing is read
	source      int // what the first tap of the first cell reads
}

// stretches yields the cells from a.from to a.to.
func (a *slidingAxis) stretches(yield func(stretch) bool) {
	if !a.backward {
		for cell := a.from; cell < a.to; {
			s := a.forwardFrom(cell)
			if cell += s.cells; !yield(s) {
				return
			}
		}
		return
	}
	// Input cells a stride apart are read by the same taps.
	for phase := range min(a.Stride, a.to-a.from) {
		for cell := a.from + phase; cell < a.to; {
			s := a.backwardFrom(cell)
			if cell += s.cells * a.Stride; !yield(s) {
				return
			}
		}
	}
}

func (a *slidingAxis) forwardFrom(cell int) stretch {
	start := a.Start(cell)
	first, end := a.Inside(start)
	s := stretch{cell: cell, cells: 1, tap: first, taps: end - first, source: start + first*a.Dilation}
	// The stretch ends when its last tap leaves the image, or the tap before its first enters.
	room := a.In - 1 - (start + (end-1)*a.Dilation)
	if first > 0 {
		room = min(room, a.Dilation-1-s.source)
	}
	if s.taps > 0 && room >= a.Stride {
		s.cells = min(room/a.Stride+1, a.to-cell, a.longest)
	}
	return s
}

// backwardFrom covers input cells a stride apart. They are read by every tapStep-th tap, from some first
// one on.
func (a *slidingAxis) backwardFrom(cell int) stretch {
	left := (a.to-cell-1)/a.Stride + 1
	tap, found := a.firstTap(cell)
	if !found {
		return stretch{cell: cell, cells: left}
	}
	// Later taps belong to earlier windows, so the outputs are counted from the far end.
	last, all := (cell+a.Padding-tap*a.Dilation)/a.Stride, (a.Kernel-tap-1)/a.tapStep+1
	first, end := backend.WindowAxis{In: a.out, Kernel: all, Dilation: a.outStep}.Inside(a.out - 1 - last)
	s := stretch{cell: cell, cells: 1, tap: tap + first*a.tapStep, taps: end - first, source: last - first*a.outStep}
	if s.taps > 0 {
		s.cells = min(a.out-s.source, left, a.longest)
		if end < all { // until the next tap reaches the output
			s.cells = min(s.cells, end*a.outStep-last)
		}
	}
	return s
}

// firstTap returns the first tap that would fall on an input cell, if there were windows beyond both ends.
func (a *slidingAxis) firstTap(cell int) (tap int, found bool) {
	if a.Dilation == 1 {
		tap = (cell + a.Padding) % a.Stride
		return tap, tap < a.Kernel
	}
	for tap := range min(a.tapStep, a.Kernel) {
		if (cell+a.Padding-tap*a.Dilation)%a.Stride == 0 {
			return tap, true
		}
	}
	return 0, false
}

// loops takes the elements between neighbours on this axis in the cells, the source and the weights.
func (a *slidingAxis) loops(s stretch, y, x, w int) (cells, taps kernel.Loop) {
	if a.backward {
		return kernel.Loop{Count: s.cells, Y: a.Stride * y, X: x}, kernel.Loop{Count: s.taps, X: -a.outStep * x, W: a.tapStep * w}
	}
	return kernel.Loop{Count: s.cells, Y: y, X: a.Stride * x}, kernel.Loop{Count: s.taps, X: a.Dilation * x, W: w}
}

// slider cuts one image into stencils that need no padding.
type slider[T rltools.Float] struct {
	rows, columns   slidingAxis
	channels        int
	inSize, outSize int // elements of an image
	band            int // rows of output
	watch           *interrupt.Watch
}

func newSlider[T rltools.Float](w *backend.Window, watch *interrupt.Watch) (s slider[T]) {
	s.rows.set(w.Axis(0))
	s.columns.set(w.Axis(1))
	width := s.columns.out
	s.channels, s.inSize, s.outSize = w.Channels, w.Height*w.Width*w.Channels, s.rows.out*width*w.Channels
	s.band, s.watch = max(bandElements/(w.Width*w.Channels)/w.Stride[0], 4), watch
	if perCell := w.TapsInside() * w.Channels; float64(perCell)*float64(s.band*width) > float64(stencilWork) {
		cells := stencilWork / perCell
		s.rows.longest, s.columns.longest = max(cells/width, leastCells), max(cells/leastCells, leastCells)
	}
	return s
}

func (s *slider[T]) bandCount() int { return (s.rows.out + s.band - 1) / s.band }

// bands yields the first row of output of each band.
func (s *slider[T]) bands(yield func(int) bool) {
	for row := 0; row < s.rows.out && yield(row); {
		row += s.band
	}
}

// aimForward selects the output cells of a band.
func (s *slider[T]) aimForward(band int) {
	s.rows.backward, s.rows.from, s.rows.to = false, band, min(band+s.band, s.rows.out)
	s.columns.backward, s.columns.to = false, s.columns.out
}

// aimBackward selects the input cells near a band. Each belongs to exactly one.
func (s *slider[T]) aimBackward(band int) {
	a := &s.rows
	a.backward, a.from, a.to = true, min(band*a.Stride, a.In), a.In
	if band+s.band < a.out {
		a.to = min((band+s.band)*a.Stride, a.In)
	}
	s.columns.backward, s.columns.to = true, s.columns.In
}

// placedStencil is a stencil with offsets in place of its pointers.
type placedStencil[T rltools.Float] struct {
	kernel.Stencil[T]
	y, x, w int
}

func (p *placedStencil[T]) empty() bool { return p.Rows.Count < 1 || p.Columns.Count < 1 }

// alignTaps makes the inner loop over taps run along the cells, so that Correlate can share their loads.
// It changes the order of the taps, which matters to MaximumBackward.
func (p *placedStencil[T]) alignTaps() {
	const sharedTaps = 3 // the kernels share no fewer
	if min(p.Cells.Count, p.Rows.Count) >= sharedTaps && p.Cells.X == max(p.Rows.X, -p.Rows.X) {
		p.Rows, p.Columns = p.Columns, p.Rows
	}
}

// stencils yields the selected cells, for weights that are [kernel rows, kernel columns, channels].
// It polls before each.
func (s *slider[T]) stencils(yield func(placedStencil[T]) bool) {
	c := s.channels
	yRow, xRow, wRow := s.columns.out*c, s.columns.In*c, s.columns.Kernel*c
	if s.rows.backward {
		yRow, xRow = xRow, yRow
	}
	var p placedStencil[T]
	p.Channels = c
	for i := range s.rows.stretches {
		for j := range s.columns.stretches {
			s.watch.Poll()
			p.Lines, p.Rows = s.rows.loops(i, yRow, xRow, wRow)
			p.Cells, p.Columns = s.columns.loops(j, c, c, c)
			if j.cells == 1 { // kernels take several cells at once, so an edge is best walked downwards
				p.Lines, p.Cells = p.Cells, p.Lines
			}
			p.y, p.x, p.w = i.cell*yRow+j.cell*c, i.source*xRow+j.source*c, i.tap*wRow+j.tap*c
			if !yield(p) {
				return
			}
		}
	}
}

// filter is what correlate applies to each window.
type filter[T rltools.Float] struct {
	weights []T
	uniform bool // weights is one tap that stands for all
	biases  []T  // optional
	relu    bool
}

// correlate writes the selected cells of y.
func (s *slider[T]) correlate(kernels *kernel.Set[T], y, x []T, f filter[T]) {
	for p := range s.stencils {
		if p.empty() {
			for i := range p.Lines.Count {
				for j := range p.Cells.Count {
					cell := y[p.y+i*p.Lines.Y+j*p.Cells.Y:][:p.Channels]
					clear(cell[copy(cell, f.biases):])
					if f.relu {
						kernels.Activate[rltools.ReLU](cell, cell)
					}
				}
			}
			continue
		}
		if p.alignTaps(); f.uniform {
			p.w, p.Rows.W, p.Columns.W = 0, 0, 0
		}
		if c := &p.Columns; c.X < 0 { // kernels are fastest where taps and cells run the same way
			p.x, p.w, c.X, c.W = p.x+(c.Count-1)*c.X, p.w+(c.Count-1)*c.W, -c.X, -c.W
		}
		p.Y, p.X, p.W = &y[p.y], &x[p.x], &f.weights[p.w]
		p.Bias, p.ReLU = unsafe.SliceData(f.biases), f.relu
		kernels.Correlate(p.Stencil)
	}
}
