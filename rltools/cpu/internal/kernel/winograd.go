package kernel

import (
	"unsafe"

	"hyperdrone/rltools"
)

// Points is the number of products that Winograd's F(2×2, 3×3) takes for a tile of 2×2 outputs. At either
// stride, it is also the number of transformed weights.
const Points = 16

// Tiles is a run of Count squares of cells, and their Points. Channels are contiguous in both.
type Tiles[T rltools.Float] struct {
	Count, Channels int
	Cells           [5 * 5]*T // of the first square, row by row
	CellStep        int       // from one square to the next
	Points          *T
	PointStride     int // from one point to the next
	PointStep       int // from one square to the next
}

// Winograd holds the transforms for a 3×3 kernel and tiles of 2×2 outputs. Each multiplies a square by a
// small matrix from both sides, and skips that matrix's zeros, so that a NaN spreads as little as possible.
type Winograd[T rltools.Float] struct {
	// ByStride is for strides 1 and 2.
	ByStride [2]Transforms[T]
	// These are for stride 1. OutputGradient sets the points from 2×2 cells, and WeightGradient adds to 3×3 cells.
	OutputGradient, WeightGradient func(*Tiles[T])
}

// Transforms is those of a forward pass.
type Transforms[T rltools.Float] struct {
	// Input sets the points from as many cells, 4×4 or at stride 2 5×5. Weights sets 4×4 points from 3×3 cells.
	Input, Weights func(*Tiles[T])
	// These set 2×2 outputs from 4×4 sums, or at stride 2 from 3×3.
	Output, RectifiedOutput func(*Tiles[T])
}

func plainWinograd[T rltools.Float]() Winograd[T] {
	transforms := func(input, weights func(*Tiles[T]), output func(t *Tiles[T], rectified bool)) Transforms[T] {
		return Transforms[T]{input, weights, func(t *Tiles[T]) { output(t, false) }, func(t *Tiles[T]) { output(t, true) }}
	}
	return Winograd[T]{
		ByStride: [2]Transforms[T]{
			transforms(winogradInput[T], winogradWeights[T], winogradOutput[T]),
			transforms(stridedInput[T], stridedWeights[T], stridedOutput[T]),
		},
		OutputGradient: winogradOutputGradient[T], WeightGradient: winogradWeightGradient[T],
	}
}

// cell and point return the channels of element i of square n.
func (t *Tiles[T]) cell(n, i int) []T {
	return unsafe.Slice(offset(t.Cells[i], n*t.CellStep), t.Channels)
}

func (t *Tiles[T]) point(n, i int) []T {
	return unsafe.Slice(offset(t.Points, n*t.PointStep+i*t.PointStride), t.Channels)
}

func (t *Tiles[T]) cellRow(n, i int) (a, b, c, d []T) {
	return t.cell(n, 4*i), t.cell(n, 4*i+1), t.cell(n, 4*i+2), t.cell(n, 4*i+3)
}

func (t *Tiles[T]) pointRow(n, i int) (a, b, c, d []T) {
	return t.point(n, 4*i), t.point(n, 4*i+1), t.point(n, 4*i+2), t.point(n, 4*i+3)
}

func winogradInput[T rltools.Float](t *Tiles[T]) {
	for n := range t.Count {
		for i, rows := range [4][3]int{{0, 2, -1}, {1, 2, 1}, {2, 1, -1}, {1, 3, -1}} {
			a0, a1, a2, a3 := t.cellRow(n, rows[0])
			b0, b1, b2, b3 := t.cellRow(n, rows[1])
			p0, p1, p2, p3 := t.pointRow(n, i)
			sign := T(rows[2])
			for c := range p0 {
				d0, d1, d2, d3 := a0[c]+sign*b0[c], a1[c]+sign*b1[c], a2[c]+sign*b2[c], a3[c]+sign*b3[c]
				p0[c], p1[c], p2[c], p3[c] = d0-d2, d1+d2, d2-d1, d1-d3
			}
		}
	}
}

// stridedInput subtracts the middle row from the first and the last, and then does so for the columns.
func stridedInput[T rltools.Float](t *Tiles[T]) {
	for n := range t.Count {
		for i := range 5 {
			for j := range 5 {
				copy(t.point(n, 5*i+j), t.cell(n, 5*i+j))
				if i%4 == 0 {
					blend(t.point(n, 5*i+j), t.cell(n, 10+j), -1, 1)
				}
			}
			blend(t.point(n, 5*i), t.point(n, 5*i+2), -1, 1)
			blend(t.point(n, 5*i+4), t.point(n, 5*i+2), -1, 1)
		}
	}
}

func winogradWeights[T rltools.Float](t *Tiles[T]) {
	spreadWeights(t, func(a, b, c T) [4]T { return [4]T{a, a/2 + b/2 + c/2, a/2 - b/2 + c/2, c} })
}

func stridedWeights[T rltools.Float](t *Tiles[T]) {
	spreadWeights(t, func(a, b, c T) [4]T { return [4]T{a, b, a + c, c} })
}

func spreadWeights[T rltools.Float](t *Tiles[T], spread func(a, b, c T) [4]T) {
	for n := range t.Count {
		for c := range t.Channels {
			var columns [3][4]T
			for j := range columns {
				columns[j] = spread(t.cell(n, j)[c], t.cell(n, 3+j)[c], t.cell(n, 6+j)[c])
			}
			for i := range 4 {
				for j, v := range spread(columns[0][i], columns[1][i], columns[2][i]) {
					t.point(n, 4*i+j)[c] = v
				}
			}
		}
	}
}

func winogradOutputGradient[T rltools.Float](t *Tiles[T]) {
	for n := range t.Count {
		y00, y01, y10, y11 := t.cellRow(n, 0)
		for i := range 4 {
			p0, p1, p2, p3 := t.pointRow(n, i)
			for c := range p0 {
				a, b := y00[c], y01[c]
				switch i {
				case 1:
					a, b = a+y10[c], b+y11[c]
				case 2:
					a, b = a-y10[c], b-y11[c]
				case 3:
					a, b = -y10[c], -y11[c]
				}
				p0[c], p1[c], p2[c], p3[c] = a, a+b, a-b, -b
			}
		}
	}
}

func winogradOutput[T rltools.Float](t *Tiles[T], rectified bool) {
	for n := range t.Count {
		for i, sign := range [2]T{1, -1} {
			a0, a1, a2, a3 := t.pointRow(n, i)
			b0, b1, b2, b3 := t.pointRow(n, i+1)
			c0, c1, c2, c3 := t.pointRow(n, i+2)
			left, right := t.cell(n, 2*i), t.cell(n, 2*i+1)
			for c := range left {
				m0, m1 := a0[c]+sign*b0[c]+sign*c0[c], a1[c]+sign*b1[c]+sign*c1[c]
				m2, m3 := a2[c]+sign*b2[c]+sign*c2[c], a3[c]+sign*b3[c]+sign*c3[c]
				y0, y1 := m0+m1+m2, m1-m2-m3
				if rectified {
					y0, y1 = max(y0, 0), max(y1, 0)
				}
				left[c], right[c] = y0, y1
			}
		}
	}
}

func stridedOutput[T rltools.Float](t *Tiles[T], rectified bool) {
	for n := range t.Count {
		for cell, first := range [4]int{0, 1, 3, 4} {
			y := t.cell(n, cell)
			a0, a1, b0, b1 := t.point(n, first), t.point(n, first+1), t.point(n, first+3), t.point(n, first+4)
			for c := range y {
				y[c] = (a0[c] + b0[c]) + (a1[c] + b1[c])
			}
			if rectified {
				rectify(y, y)
			}
		}
	}
}

func winogradWeightGradient[T rltools.Float](t *Tiles[T]) {
	gather := func(a, b, c, d T) [3]T { return [3]T{a + b/2 + c/2, b/2 - c/2, b/2 + c/2 + d} }
	for n := range t.Count {
		for c := range t.Channels {
			var columns [4][3]T
			for j := range columns {
				columns[j] = gather(t.point(n, j)[c], t.point(n, 4+j)[c], t.point(n, 8+j)[c], t.point(n, 12+j)[c])
			}
			for i := range 3 {
				for j, v := range gather(columns[0][i], columns[1][i], columns[2][i], columns[3][i]) {
					t.cell(n, 3*i+j)[c] += v
				}
			}
		}
	}
}
