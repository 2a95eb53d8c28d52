package main

import "github.com/mmcloughlin/avo/gotypes"

const stencilSignature = "func(s Stencil[float32])"

func loopField(loop, name string) gotypes.Component { return param("s").Field(loop).Field(name) }

// stencilTile is some cells of a line, and some of their channels.
type stencilTile struct {
	*vectors
	cells  int
	y, x   *register // the first cell, and its first tap
	offset *register // of the first channel, in bytes
	cellX  *register // the bytes between cells in X
}

// walk emits tile for each run of tallest cells, then each cell that is left, and each run of channels.
func walk(tallest int, tile func(t stencilTile)) {
	yLine, xLine, cellX := word(param("s").Field("Y")), word(param("s").Field("X")), stride(loopField("Cells", "X"))
	repeat(word(loopField("Lines", "Count")), func() {
		y, x, left := duplicate(yLine), duplicate(xLine), word(loopField("Cells", "Count"))
		tiles := func(cells int) {
			consume(left, cells, func() {
				offset := compute("MOVD ZR")
				sweep(word(param("s").Field("Channels")), streams{offset}, func(v *vectors) {
					tile(stencilTile{v, cells, plus(y, offset), plus(x, offset), offset, cellX})
				})
				cellY := stride(loopField("Cells", "Y"))
				for range cells {
					advanceBy(cellY, y)
					advanceBy(cellX, x)
				}
			})
		}
		tiles(tallest)
		if tallest > 1 {
			tiles(1)
		}
		advanceBy(stride(loopField("Lines", "Y")), yLine)
		advanceBy(stride(loopField("Lines", "X")), xLine)
	})
}

// eachTap passes body each cell's tap and, unless w is nil, the weights. It destroys t.x and w.
func (t stencilTile) eachTap(w *register, body func(taps []*register, w *register)) {
	xStep := stride(loopField("Columns", "X"))
	var wStep, wTap *register
	if w != nil {
		wStep = stride(loopField("Columns", "W"))
	}
	repeat(word(loopField("Rows", "Count")), func() {
		taps := rowPointers(duplicate(t.x), t.cellX, t.cells)
		advanceBy(stride(loopField("Rows", "X")), t.x)
		if w != nil {
			wTap = duplicate(w)
			advanceBy(stride(loopField("Rows", "W")), w)
		}
		repeat(word(loopField("Columns", "Count")), func() {
			body(taps, wTap)
			advanceBy(xStep, taps...)
			if w != nil {
				advanceBy(wStep, wTap)
			}
		})
	})
}

func (t stencilTile) eachResult(results []value, body func(result value, y *register)) {
	for i, y := range rowPointers(t.y, stride(loopField("Cells", "Y")), t.cells) {
		body(results[i], y)
	}
}

func correlate() string {
	return function("Correlate", stencilSignature, func() {
		walk(4, func(t stencilTile) {
			sums := make([]value, t.cells)
			for i := range sums {
				sums[i] = t.zeros()
			}
			t.eachTap(plus(word(param("s").Field("W")), t.offset), func(taps []*register, w *register) {
				weights := t.read(w)
				for i, sum := range sums {
					t.addProduct(sum, t.read(taps[i]), weights)
				}
			})
			ifNotZero(flag(param("s").Field("Accumulate")), func() { t.eachResult(sums, t.addFrom) })
			updateSums := func(operation instruction, operand value) {
				for _, sum := range sums {
					t.update(operation, sum, operand)
				}
			}
			bias := word(param("s").Field("Bias"))
			ifNotZero(bias, func() { updateSums(fadd, t.read(plus(bias, t.offset))) })
			ifNotZero(flag(param("s").Field("ReLU")), func() { updateSums(fmax, t.zeros()) })
			t.eachResult(sums, t.write)
		})
	})
}

func maximum() string {
	return function("Maximum", stencilSignature, func() {
		walk(2, func(t stencilTile) {
			var largest []value
			for _, x := range rowPointers(t.x, t.cellX, t.cells) {
				largest = append(largest, t.read(x))
			}
			t.eachTap(nil, func(taps []*register, _ *register) {
				for i, x := range taps {
					t.update(fmax, largest[i], t.read(x))
				}
			})
			t.eachResult(largest, t.write)
		})
	})
}

// maximumBackward needs no flags: once a lane has passed on its gradient, it holds zero.
func maximumBackward() string {
	return function("MaximumBackward", "func(s Stencil[float32], dx, dy *float32)", func() {
		// Gradients are addressed by their offset from the values.
		toDX := compute("SUB %v, %v", word(param("s").Field("X")), word(param("dx")))
		toDY := compute("SUB %v, %v", word(param("s").Field("Y")), word(param("dy")))
		walk(1, func(t stencilTile) {
			largest, left := t.read(t.y), t.read(plus(t.y, toDY))
			t.eachTap(nil, func(taps []*register, _ *register) {
				tap, dx := t.read(taps[0]), plus(taps[0], toDX)
				largestOrNaN := t.binary(orn, t.binary(fcmeq, tap, largest), t.binary(fcmeq, tap, tap))
				given := t.binary(and, left, largestOrNaN)
				t.update(eor, left, given)
				t.write(t.add(t.read(dx), given), dx)
			})
		})
	})
}
