package kernel

import (
	"unsafe"

	"hyperdrone/rltools"
)

// Points is the number of products that Winograd's F(2×2, 3×3) takes for a tile of 2×2 outputs.
const Points = 16

// Tiles is a run of Count squares of cells, and their Points. Channels are contiguous in both.
type Tiles[T rltools.Float] struct {
	Count, Channels int
	Cells           [Points]*T // of the first square, row by row
	CellStep        int        // from one square to the next
	Points          *T
	PointStride     int // from one point to the next
	PointStep       int // from one square to the next
}

// Winograd holds the transforms of F(2×2, 3×3). Each multiplies a square by a small matrix from
// both sides, and skips that matrix's zeros, so that a NaN spreads as little as possible.
type Winograd[T rltools.Float] struct {
	// These set the points from 4×4 inputs, 3×3 weights, and the gradients of 2×2 outputs.
	Input, Weights, OutputGradient func(*Tiles[T])
	// These set 2×2 outputs from the points.
	Output, RectifiedOutput func(*Tiles[T])
	// WeightGradient adds to 3×3 cells.
	WeightGradient func(*Tiles[T])
}

func plainWinograd[T rltools.Float]() Winograd[T] {
	return Winograd[T]{
		Input: winogradInput[T], Weights: winogradWeights[T], OutputGradient: winogradOutputGradient[T],
		Output:          func(t *Tiles[T]) { winogradOutput(t, false) },
		RectifiedOutput: func(t *Tiles[T]) { winogradOutput(t, true) },
		WeightGradient:  winogradWeightGradient[T],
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

func winogradWeights[T rltools.Float](t *Tiles[T]) {
	spread := func(a, b, c T) [4]T { return [4]T{a, a/2 + b/2 + c/2, a/2 - b/2 + c/2, c} }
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
