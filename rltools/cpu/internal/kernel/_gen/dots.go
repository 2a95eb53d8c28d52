package main

import (
	"fmt"
	"slices"

	. "github.com/mmcloughlin/avo/build" //nolint:revive,staticcheck // reads as assembly
	"github.com/mmcloughlin/avo/gotypes"
	. "github.com/mmcloughlin/avo/operand" //nolint:revive,staticcheck // reads as assembly
	"github.com/mmcloughlin/avo/reg"
)

// quad is the number of floats in 128 bits, within which shuffles are cheap.
const quad = 4

// dots emits the dot-product kernels for 1 to 4 columns, each for many rows and for one.
func (s *isa) dots() string {
	var widths []string
	for columns := 1; columns <= quad; columns++ {
		rows := min(s.dotSums/columns, 8)
		widths = append(widths, fmt.Sprintf("{%d, %s, %s}", rows, s.dotKernel(rows, columns), s.dotKernel(1, columns)))
	}
	return "[DotColumns]dotStrips" + list(widths)
}

func (s *isa) dotKernel(rows, columns int) string {
	d := dotTile{isa: s, rows: rows, columns: columns}
	return s.function(fmt.Sprintf("Dots%dx%d", rows, columns), stripSignature, d.emit)
}

// dotTile is a rectangle of C with a whole vector of partial sums for each element.
type dotTile struct {
	*isa
	rows, columns int
	block         gotypes.Component
}

func (d *dotTile) emit() {
	d.block = Dereference(Param("b"))
	aStride := stride(d.block.Field("ARowStride"))
	aRows := newRowAddresses(aStride, d.rows)
	a := startOfStrip(d.block.Field("A"), aStride)
	c := startOfStrip(d.block.Field("C"), stride(d.block.Field("CStride")))
	repeat(word(Param("count")), func() {
		d.finish(d.totals(d.multiply(duplicate(a), aRows)), c)
		aRows.skip(a, d.rows)
	})
}

// multiply returns the partial sums, row by row.
func (d *dotTile) multiply(a reg.GPVirtual, aRows rowAddresses) []vector {
	sums := make([]vector, d.rows*d.columns)
	for i := range sums {
		sums[i] = d.zero()
	}
	b, depth := word(d.block.Field("B")), word(d.block.Field("Depth"))
	var bColumns rowAddresses
	if d.columns > 1 {
		bColumns = newRowAddresses(stride(d.block.Field("BStride")), d.columns)
	}
	terms := func(p *partial) {
		right := make([]vector, d.columns)
		for j := range right {
			right[j] = d.load(bColumns.at(b, j), p)
		}
		for i := range d.rows {
			left := d.load(aRows.at(a, i), p)
			for j := range right {
				VFMADD231PS(right[j], left, sums[i*d.columns+j])
			}
		}
	}
	consume(depth, d.lanes, func() {
		terms(nil)
		advance(d.bytes(), a, b)
	})
	ifRemainder(depth, func() { terms(d.firstLanes(depth)) })
	return sums
}

// width is how many elements of C share a register once they are summed.
func (d *dotTile) width() int {
	if d.columns == quad {
		return quad
	}
	return 1
}

// totals adds up the lanes of each vector, four vectors at a time and all in the same order.
func (d *dotTile) totals(sums []vector) (totals []vector) {
	pair := func(low, high func(...Op), a, b vector) vector {
		x, y := d.vector(), d.vector()
		low(b, a, x)
		high(b, a, y)
		VADDPS(y, x, x)
		return x
	}
	for group := range slices.Chunk(sums, quad) {
		at := func(i int) vector { return group[min(i, len(group)-1)] }
		four := pair(VUNPCKLPD, VUNPCKHPD, pair(VUNPCKLPS, VUNPCKHPS, at(0), at(1)), pair(VUNPCKLPS, VUNPCKHPS, at(2), at(3)))
		d.fold(four, quad, VADDPS)
		totals = append(totals, four)
		for lane := d.width(); lane < len(group); lane++ {
			one := d.vector()
			VPERMILPS(U8(lane), four.AsX(), one.AsX())
			totals = append(totals, one)
		}
	}
	return totals
}

// finish stores the totals and moves c to the next tile.
func (d *dotTile) finish(totals []vector, c reg.GPVirtual) {
	each := func(row, rowStride reg.GPVirtual, visit func(m Mem, total reg.Register)) {
		for inRow := range slices.Chunk(totals, d.columns/d.width()) {
			for j, total := range inRow {
				visit(Mem{Base: row, Disp: j * floatSize}, total.AsX())
			}
			if rowStride != nil {
				ADDQ(rowStride, row)
			}
		}
	}
	add := func(m Mem, total reg.Register) {
		if d.width() == 1 {
			VADDSS(m, total, total)
		} else {
			VADDPS(m, total, total)
		}
	}
	cStride := stride(d.block.Field("CStride"))
	ifNotNil(d.block.Field("Bias"), func() { each(word(d.block.Field("Bias")), nil, add) })
	ifTrue(d.block.Field("Accumulate"), func() { each(duplicate(c), cStride, add) })
	ifTrue(d.block.Field("ReLU"), func() { d.rectify(quad, totals...) })
	each(c, cStride, func(m Mem, total reg.Register) { moveLanes(d.width(), total, m) })
}
