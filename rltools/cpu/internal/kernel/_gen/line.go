package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build" //nolint:revive,staticcheck // reads as assembly
	"github.com/mmcloughlin/avo/gotypes"
	. "github.com/mmcloughlin/avo/operand" //nolint:revive,staticcheck // reads as assembly
	"github.com/mmcloughlin/avo/reg"
)

const lineSide = 3

// line emits a kernel that walks along a Line, one vector of channels at a time. It loads each cell of
// the source once, for the three cells that it meets. Its argument doubles as storage.
type line struct {
	*isa
	arg               gotypes.Component
	filters, gradient bool

	// Y and X are reached by their distance from the source's row above.
	source, toY, toX, rowStride, ahead reg.GPVirtual
	w                                  reg.GPVirtual
	taps                               rowAddresses

	rows [2]int // the first of the source's three, and the end
	// held is the weights or, if there are any, their gradients. AVX2 has no registers for both.
	held [lineSide * lineSide]vector
	// sums and inputs belong to the cells after, at and before the source's.
	sums, inputs [lineSide]vector
	bias, floor  vector
}

func (s *isa) lines() string {
	entry := func(name string, filters, gradient bool) string {
		l := &line{isa: s, filters: filters, gradient: gradient}
		return name + ": " + s.function("Line"+name, "func(l Line[float32])", l.emit)
	}
	return "Lines[float32]" + list([]string{entry("Filter", true, false), entry("Gradient", false, true), entry("Both", true, true)})
}

func (l *line) field(name string) Mem { return address(l.arg.Field(name)) }

func (l *line) emit() {
	l.arg = Param("l")
	SHLQ(U8(2), l.field("Channels"))
	l.rowStride = read64(l.field("Channels"))
	IMULQ(l.field("Cells"), l.rowStride)
	l.ahead = read64(l.field("Source"))
	SUBQ(l.rowStride, l.field("Source"))
	distance := func(name string) reg.GPVirtual {
		r := read64(l.field(name))
		SUBQ(l.field("Source"), r)
		return r
	}
	if l.filters {
		l.toY = distance("Y")
	}
	if l.gradient {
		l.toX = distance("X")
	}
	l.taps = newRowAddresses(stride(l.arg.Field("TapStep")), len(l.held))
	end := newLabel("end")
	for i, edge := range []string{"Top", "Bottom"} {
		ifTrue(l.arg.Field(edge), func() {
			l.eachVector([2]int{1 - i, lineSide - i})
			JMP(end)
		})
	}
	l.eachVector([2]int{0, lineSide})
	place(end)
}

func (l *line) eachVector(rows [2]int) {
	l.rows = rows
	offset, top := GP64(), newLabel("vector")
	XORQ(offset, offset)
	place(top)
	channel := func(name string) reg.GPVirtual {
		p := read64(l.field(name))
		ADDQ(offset, p)
		return p
	}
	l.source = channel("Source")
	if l.filters {
		l.w = channel("W")
	}
	if l.gradient {
		l.eachTap(func(tap int) { l.held[tap] = l.zero() })
	} else {
		l.eachTap(func(tap int) { l.held[tap] = l.load(l.taps.at(l.w, tap), nil) })
		l.bias, l.floor = l.zero(), l.broadcast(number(math.Inf(-1)).scalar)
		ifNotNil(l.arg.Field("Bias"), func() { VMOVUPS(at(channel("Bias")), l.bias) })
		ifTrue(l.arg.Field("ReLU"), func() { VXORPS(l.floor, l.floor, l.floor) })
	}
	l.walk()
	if l.gradient {
		dw := channel("DW")
		l.eachTap(func(tap int) {
			VADDPS(l.taps.at(dw, tap), l.held[tap], l.held[tap])
			VMOVUPS(l.held[tap], l.taps.at(dw, tap))
		})
	}
	advance(l.bytes(), offset)
	CMPQ(offset, l.field("Channels"))
	JLT(top)
}

func (l *line) eachTap(body func(tap int)) {
	for tap := l.rows[0] * lineSide; tap < l.rows[1]*lineSide; tap++ {
		body(tap)
	}
}

// walk leaves out the taps beyond both ends, since zeros there would turn an infinite weight into NaN.
func (l *line) walk() {
	for j := range lineSide {
		l.sums[j], l.inputs[j] = l.vector(), l.vector()
	}
	if l.filters {
		VXORPS(l.sums[1], l.sums[1], l.sums[1])
	}
	if l.gradient {
		VMOVUPS(l.beside(l.source, l.toX), l.inputs[1])
	}
	l.step(0, 2)
	left := read64(l.field("Cells"))
	SUBQ(U8(2), left)
	repeat(left, func() { l.step(0, lineSide) })
	l.step(1, lineSide)
	if l.filters {
		l.finish(l.sums[1])
	}
}

func (l *line) beside(base, distance reg.GPVirtual) Mem {
	return Mem{Base: base, Index: distance, Scale: 1}
}

// step takes one column of the source to the cells from first to end. It leaves the source at the next
// column, or at the last.
func (l *line) step(first, end int) {
	if l.filters && first == 0 {
		VXORPS(l.sums[0], l.sums[0], l.sums[0])
	}
	if l.gradient && first == 0 {
		next := duplicate(l.source)
		ADDQ(l.field("Channels"), next)
		VMOVUPS(l.beside(next, l.toX), l.inputs[0])
	}
	for row := l.rows[0]; row < l.rows[1]; row++ {
		cell := l.load(rowAddresses{map[int]reg.GPVirtual{1: l.rowStride}}.at(l.source, row), nil)
		for j := end - 1; j >= first; j-- {
			tap := row*lineSide + j
			var weight Op = l.held[tap]
			if l.gradient {
				VFMADD231PS(l.inputs[j], cell, l.held[tap])
				weight = l.taps.at(l.w, tap)
			}
			if l.filters {
				VFMADD231PS(weight, cell, l.sums[j])
			}
		}
	}
	if l.filters && end == lineSide {
		SUBQ(l.field("Channels"), l.source)
		l.finish(l.sums[2])
		ADDQ(l.field("Channels"), l.source)
	}
	l.prefetch()
	if first > 0 {
		return
	}
	ADDQ(l.field("Channels"), l.source)
	for j := lineSide - 1; j > 0; j-- {
		if l.filters {
			VMOVAPS(l.sums[j-1], l.sums[j])
		}
		if l.gradient {
			VMOVAPS(l.inputs[j-1], l.inputs[j])
		}
	}
}

func (l *line) finish(sum vector) {
	if !l.gradient {
		VADDPS(l.bias, sum, sum)
		VMAXPS(sum, l.floor, sum) // keeps a NaN in sum
	}
	VMOVUPS(sum, l.beside(l.source, l.toY))
}

// prefetch asks for the next line's new rows in the order of their addresses, one vector for each step.
func (l *line) prefetch() {
	PREFETCHT0(Mem{Base: l.ahead, Index: l.rowStride, Scale: 2})
	if l.filters {
		PREFETCHT0(l.beside(l.ahead, l.toY))
	}
	if l.gradient {
		PREFETCHT0(l.beside(l.ahead, l.toX))
	}
	advance(l.bytes(), l.ahead)
}
