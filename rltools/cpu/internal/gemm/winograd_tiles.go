package gemm

import (
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

// tiles is the number of 2×2 squares that cover the windows.
func (x *Patches[T]) tiles() int { return x.Images * ceilDiv(x.outHeight, 2) * ceilDiv(x.outWidth, 2) }

// overhanging returns how many at the end of some tiles have their lower outputs below the image.
func (x *Patches[T]) overhanging(first, tiles int) int {
	if x.outHeight%2 == 0 {
		return 0
	}
	across := ceilDiv(x.outWidth, 2)
	image := ceilDiv(x.outHeight, 2) * across
	last := (first + tiles - 1) % image
	return min(max(last+1-(image-across), 0), tiles)
}

// squares is some channels of the cells that each tile reads or writes.
type squares[T rltools.Float] struct {
	data                    []T // [images, height, width, channels]
	height, width, channels int
	first, count            int // of the channels
	side, step              int // in cells: of a square, and from one to the next
	padding                 [2]int
	down, across            int // tiles in an image
	written                 bool
}

func (x *Patches[T]) inputSquares(first, count int) squares[T] {
	return squares[T]{
		data: x.Data, height: x.Height, width: x.Width, channels: x.Channels, first: first, count: count,
		side: 3 + x.Stride[0], step: 2 * x.Stride[0], padding: x.Padding, down: ceilDiv(x.outHeight, 2), across: ceilDiv(x.outWidth, 2),
	}
}

// outputSquares is for y [x.Rows(), out].
func (x *Patches[T]) outputSquares(y []T, out, first, count int) squares[T] {
	s := x.inputSquares(first, count)
	s.data, s.height, s.width, s.channels, s.side, s.step, s.padding = y, x.outHeight, x.outWidth, out, 2, 2, [2]int{}
	return s
}

// eachLine yields the ranges of adjacent cells in some output squares.
func (s *squares[T]) eachLine(first, tiles int, yield func(cell, cells int)) {
	for tile, count := first, 0; tile < first+tiles; tile += count {
		image, i, j := tile/s.across/s.down, tile/s.across%s.down, tile%s.across
		count = min(s.across-j, first+tiles-tile)
		for y := 2 * i; y < min(2*i+2, s.height); y++ {
			yield((image*s.height+y)*s.width+2*j, min(2*count, s.width-2*j))
		}
	}
}

// newRows returns the rows of the images that some tiles reach and earlier ones do not.
func (s *squares[T]) newRows(first, tiles int) []T {
	end := func(tiles int) int {
		bands := ceilDiv(tiles, s.across)
		rows := 0
		if i := bands % s.down; i > 0 {
			rows = min(max((i-1)*s.step+s.side-s.padding[0], 0), s.height)
		}
		return min((bands/s.down*s.height+rows)*s.width*s.channels, len(s.data))
	}
	return s.data[end(first):end(first+tiles)]
}

// pointBlock is a matrix for each point.
type pointBlock[T rltools.Float] struct {
	data         []T
	stride, step int // between points, and between rows
}

func newPointBlock[T rltools.Float](buffer *[]T, points, rows, columns int) pointBlock[T] {
	step := roundUp(columns, cacheLine)
	if step%(8*cacheLine) == 0 {
		step += cacheLine // or the rows would crowd into few sets
	}
	stride := OddLines(rows * step)
	return pointBlock[T]{reserve(buffer, points*stride), stride, step}
}

func (p *pointBlock[T]) at(point, element int) *T { return &p.data[point*p.stride+element] }

// transform runs a kernel between some tiles' squares and the rows of a block. Cells beyond the
// image read as zeros, and are written to a place that nothing reads.
func (w *workspace[T]) transform(f func(*kernel.Tiles[T]), block *pointBlock[T], s squares[T], first, tiles int) {
	t, outside := &w.tiles, &w.zeros
	if s.written {
		outside = &w.patches
	}
	t.Channels, t.CellStep, t.PointStride, t.PointStep = s.count, s.step*s.channels, block.stride, block.step
	beyond := &reserve(outside, min(tiles, s.across)*t.CellStep)[0]
	image, i, j := first/s.across/s.down, first/s.across%s.down, first%s.across
	for done := 0; done < tiles; done += t.Count {
		top, left := s.step*i-s.padding[0], s.step*j-s.padding[1]
		t.Count, t.Points = 1, block.at(0, done*block.step)
		if room := s.width - s.side - left; left >= 0 && room > 0 {
			t.Count = min(room/s.step+1, s.across-j, tiles-done)
		}
		for row := range s.side {
			y, cells := top+row, t.Cells[row*s.side:][:s.side]
			at := ((image*s.height+y)*s.width+left)*s.channels + s.first
			for column := range cells {
				if uint(y) < uint(s.height) && uint(left+column) < uint(s.width) {
					cells[column] = &s.data[at+column*s.channels]
				} else {
					cells[column] = beyond
				}
			}
		}
		f(t)
		if j += t.Count; j == s.across {
			if i, j = i+1, 0; i == s.down {
				image, i = image+1, 0
			}
		}
	}
}
