package gemm

import (
	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

// Patches is a matrix that is never stored. It has a row for each window on some images, which
// holds the window's cells as [Kernel[0], Kernel[1], Channels], with zeros beyond the image.
type Patches[T rltools.Float] struct {
	backend.Window      // of one group; negative padding crops
	Data           []T  // [Images, Height, Width, Channels]
	Direct         bool // rules out Winograd's method

	outHeight, outWidth int // of the Window, to keep divisions out of the loops
}

// NewPatches returns the patches of data, which may be nil where only sizes matter.
func NewPatches[T rltools.Float](w *backend.Window, data []T, direct bool) Patches[T] {
	return Patches[T]{*w, data, direct, w.OutHeight(), w.OutWidth()}
}

// Rows is the number of windows.
func (x *Patches[T]) Rows() int { return x.Images * x.outHeight * x.outWidth }

// runsInRow is the number of runs in one row of a window. A run's elements are adjacent in the image.
func (x *Patches[T]) runsInRow() int {
	if x.Dilation[1] > 1 {
		return x.Kernel[1]
	}
	return 1
}

// run is the number of elements in a run.
func (x *Patches[T]) run() int {
	if x.Dilation[1] > 1 {
		return x.Channels
	}
	return x.Kernel[1] * x.Channels
}

// stored reports whether Data is already the matrix.
func (x *Patches[T]) stored() bool {
	pointwise := x.Kernel == [2]int{1, 1} && x.Stride == [2]int{1, 1}
	return pointwise && x.Padding == [2]int{} || x.Whole()
}

// tile is a rectangle of Patches, and a place for it.
type tile[T rltools.Float] struct {
	row, rows, column, columns int
	data                       []T
	stride                     int // leaves room for a vector after each row
}

func newTile[T rltools.Float](buffer *[]T, row, rows, column, columns int) tile[T] {
	stride := roundUp(columns, 2*cacheLine) + cacheLine // an odd number of lines reaches every set
	return tile[T]{row, rows, column, columns, reserve(buffer, rows*stride), stride}
}

// stripe is the part of a tile that comes from one row of an image: count runs, one per window.
type stripe[T rltools.Float] struct {
	line          []T // the image's row, or nil in the padding
	from, step    int // where in line the first run starts, perhaps outside it, and the next
	count, length int
	data          []T // in the tile, from the first run on
}

// stripes yields those of t, each row of windows from its first columns to its last.
func (x *Patches[T]) stripes(t *tile[T], yield func(stripe[T])) {
	run, line, step := x.run(), x.Width*x.Channels, x.Stride[1]*x.Channels
	down, across, runs := x.Axis(0), x.Axis(1), x.runsInRow()
	firstRow, firstRun, firstSkip := t.column/run/runs, t.column/run%runs, t.column%run
	j, i, image := t.row%x.outWidth, t.row/x.outWidth%x.outHeight, t.row/x.outWidth/x.outHeight
	for row := 0; row < t.rows; j = 0 {
		count := min(x.outWidth-j, t.rows-row)
		y, r, skip := down.Start(i)+firstRow*down.Dilation, firstRun, firstSkip
		for column := 0; column < t.columns; skip = 0 {
			s := stripe[T]{
				from: (across.Start(j)+r*across.Dilation)*x.Channels + skip, step: step,
				count: count, length: min(run-skip, t.columns-column), data: t.data[row*t.stride+column:],
			}
			if 0 <= y && y < x.Height {
				s.line = x.Data[(image*x.Height+y)*line:][:line]
			}
			yield(s)
			column += s.length
			if r++; r == runs {
				y, r = y+down.Dilation, 0
			}
		}
		row += count
		if i++; i == x.outHeight {
			i, image = 0, image+1
		}
	}
}

// inside returns the part of run n that lies in the image, and where in the run that starts.
func (s *stripe[T]) inside(n int) (cells []T, skip int) {
	from := s.from + n*s.step
	low, high := max(from, 0), min(from+s.length, len(s.line))
	if low >= high {
		return nil, 0
	}
	return s.line[low:high], low - from
}

// copyPadded sets dst to run n.
func (s *stripe[T]) copyPadded(dst []T, n int) {
	cells, skip := s.inside(n)
	clear(dst[:skip])
	clear(dst[skip+copy(dst[skip:], cells):])
}

// paddedLine returns one run of each of some adjacent windows. The matrix's rows overlap as the
// windows do, so each cell is copied once.
func (x *Patches[T]) paddedLine(buffer *[]T, row, rows, column int) Matrix[T] {
	var line Matrix[T]
	x.stripes(&tile[T]{row: row, rows: rows, column: column, columns: x.run()}, func(s stripe[T]) {
		s.length += (rows - 1) * s.step
		line = RowMajor(reserve(buffer, s.length), s.step)
		s.copyPadded(line.Data, 0)
	})
	return line
}

// gather fills t.
func (x *Patches[T]) gather(kernels *kernel.Set[T], t *tile[T]) {
	x.stripes(t, func(s stripe[T]) {
		// Whole vectors copy faster. The next stripe overwrites the excess, or it falls beyond the tile.
		length := (s.length + kernels.Lanes - 1) &^ (kernels.Lanes - 1)
		edge := func(n int) { s.copyPadded(s.data[n*t.stride:][:s.length], n) }
		first, end := 0, s.count
		for ; first < end && s.from+first*s.step < 0; first++ {
			edge(first)
		}
		for ; first < end && s.from+(end-1)*s.step+length > len(s.line); end-- {
			edge(end - 1)
		}
		if first < end {
			kernels.Copy(kernel.Move[T]{
				Rows: end - first, Columns: length,
				Dst: &s.data[first*t.stride], DstStride: t.stride, Src: &s.line[s.from+first*s.step], SrcStride: s.step,
			})
		}
	})
}

// scatter adds t to the images. Without dilation, each cell takes its terms in the order of the windows.
func (x *Patches[T]) scatter(kernels *kernel.Set[T], t *tile[T]) {
	x.stripes(t, func(s stripe[T]) {
		for n := range s.count {
			if cells, skip := s.inside(n); cells != nil {
				kernels.Blend(cells, s.data[n*t.stride+skip:][:len(cells)], 1, 1)
			}
		}
	})
}
