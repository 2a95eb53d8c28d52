package main

import (
	. "github.com/mmcloughlin/avo/build" //nolint:revive,staticcheck // reads as assembly
	"github.com/mmcloughlin/avo/gotypes"
	. "github.com/mmcloughlin/avo/operand" //nolint:revive,staticcheck // reads as assembly
	"github.com/mmcloughlin/avo/reg"
)

const sharedTaps = 3

// stencil emits the loops over a Stencil. Its argument doubles as storage for the outer ones.
type stencil struct {
	*isa
	arg    gotypes.Component
	y, x   reg.GPVirtual // the first cell of a tile, and its first tap
	offset reg.GPVirtual // of the tile's first channel, in bytes
	cells  rowAddresses  // in X
}

func (t *stencil) field(loop, name string) Mem { return address(t.arg.Field(loop).Field(name)) }

// walk emits tile for each run of up to tallest cells, and each run of channels. A tile can address
// X at that many cells beyond its own.
func (s *isa) walk(tallest, beyond int, tile func(t *stencil, v *vectors, cells int)) {
	t := &stencil{isa: s, arg: Param("s")}
	for _, loop := range []string{"Lines", "Cells", "Rows", "Columns"} {
		for _, operand := range []string{"Y", "X", "W"} {
			SHLQ(U8(2), t.field(loop, operand))
		}
	}
	// A row's stride becomes the jump from the end of the row before.
	for _, operand := range []string{"X", "W"} {
		row := read64(t.field("Columns", operand))
		IMULQ(t.field("Columns", "Count"), row)
		SUBQ(row, t.field("Rows", operand))
	}
	t.cells = newRowAddresses(read64(t.field("Cells", "X")), tallest+beyond)
	line := newLabel("line")
	place(line)
	t.y, t.x = word(t.arg.Field("Y")), word(t.arg.Field("X"))
	tiles := func(cells int) {
		t.offset = GP64()
		XORQ(t.offset, t.offset)
		s.sweepBy([]int{2, 1}, word(t.arg.Field("Channels")), streams{t.offset}, func(v *vectors) { tile(t, v, cells) })
	}
	left := read64(t.field("Cells", "Count"))
	consume(left, tallest, func() {
		tiles(tallest)
		for range tallest {
			ADDQ(t.field("Cells", "Y"), t.y)
		}
		t.cells.skip(t.x, tallest)
	})
	for cells := 1; cells < tallest; cells++ {
		CMPQ(left, U8(cells))
		unless(JNE, func() { tiles(cells) })
	}
	for _, operand := range []string{"Y", "X"} {
		ADDQ(read64(t.field("Lines", operand)), address(t.arg.Field(operand)))
	}
	DECQ(t.field("Lines", "Count"))
	JNE(line)
}

// channel returns base moved to the tile's first channel.
func (t *stencil) channel(base reg.GPVirtual) reg.GPVirtual {
	p := GP64()
	LEAQ(Mem{Base: base, Index: t.offset, Scale: 1}, p)
	return p
}

// eachTap moves x, and w unless it is nil, over the taps. Where neighbouring cells are one tap apart,
// shared, unless it is nil, takes sharedTaps of them at a time, and moves w itself.
func (t *stencil) eachTap(x, w reg.GPVirtual, shared, body func()) {
	move := func(loop string) {
		ADDQ(t.field(loop, "X"), x)
		if w != nil {
			ADDQ(t.field(loop, "W"), w)
		}
	}
	repeat(read64(t.field("Rows", "Count")), func() {
		left := read64(t.field("Columns", "Count"))
		single := func() {
			repeat(left, func() {
				body()
				move("Columns")
			})
		}
		if shared == nil {
			single()
		} else {
			CMPQ(t.cells.multiples[1], t.field("Columns", "X"))
			unless(JNE, func() {
				consume(left, sharedTaps, func() {
					shared()
					ADDQ(t.cells.multiples[sharedTaps], x)
				})
			})
			ifRemainder(left, single)
		}
		move("Rows")
	})
}

func (t *stencil) eachResult(results []value, body func(result value, y Mem)) {
	y := t.channel(t.y)
	for i, result := range results {
		if i > 0 {
			ADDQ(t.field("Cells", "Y"), y)
		}
		body(result, at(y))
	}
}

const stencilSignature = "func(s Stencil[float32])"

func (s *isa) correlate() string {
	return s.function("Correlate", stencilSignature, func() {
		// One test in each tile stands for three. Nothing else uses Lines.W.
		options, arg := GP64(), Param("s")
		anyOption := address(arg.Field("Lines").Field("W"))
		MOVBQZX(address(arg.Field("Accumulate")), options)
		ORB(address(arg.Field("ReLU")), options.As8())
		ORQ(address(arg.Field("Bias")), options)
		MOVQ(options, anyOption)
		s.walk(4, sharedTaps-1, func(t *stencil, v *vectors, cells int) {
			sums := make([]value, cells)
			for i := range sums {
				sums[i] = v.zeros()
			}
			x, w := t.channel(t.x), t.channel(word(t.arg.Field("W")))
			var shared func()
			if cells >= sharedTaps && v.part == nil {
				shared = func() { t.addSharedTaps(v, sums, x, w) }
			}
			t.eachTap(x, w, shared, func() {
				weights := v.read(at(w))
				for i, sum := range sums {
					for k, r := range sum.registers {
						VFMADD231PS(s.loadOperand(t.cells.at(x, i).Offset(k*s.bytes()), v.part), weights.registers[k], r)
					}
				}
			})
			CMPQ(anyOption, U8(0))
			unless(JEQ, func() { t.applyOptions(v, sums) })
			t.eachResult(sums, func(sum value, y Mem) {
				v.prefetchAhead(y)
				v.write(sum, y)
			})
		})
	})
}

func (t *stencil) applyOptions(v *vectors, sums []value) {
	ifTrue(t.arg.Field("Accumulate"), func() {
		t.eachResult(sums, func(sum value, y Mem) { v.update(VADDPS, sum, v.read(y)) })
	})
	ifNotNil(t.arg.Field("Bias"), func() {
		bias := v.read(at(t.channel(word(t.arg.Field("Bias")))))
		for _, sum := range sums {
			v.update(VADDPS, sum, bias)
		}
	})
	ifTrue(t.arg.Field("ReLU"), func() {
		for _, sum := range sums {
			t.rectify(t.lanes, sum.registers...)
		}
	})
}

// addSharedTaps loads each element of x once for all the cells that read it.
func (t *stencil) addSharedTaps(v *vectors, sums []value, x, w reg.GPVirtual) {
	for i := range sums {
		v.prefetchAhead(t.cells.at(x, i))
	}
	for k := range v.count {
		tap := w
		if k < v.count-1 {
			tap = duplicate(w)
		}
		var weights [sharedTaps]vector
		for j := range weights {
			weights[j] = t.load(at(tap).Offset(k*t.bytes()), nil)
			ADDQ(t.field("Columns", "W"), tap)
		}
		for cell := range len(sums) + sharedTaps - 1 {
			in := t.load(t.cells.at(x, cell).Offset(k*t.bytes()), nil)
			for j, weight := range weights {
				if i := cell - j; 0 <= i && i < len(sums) {
					VFMADD231PS(in, weight, sums[i].registers[k])
				}
			}
		}
	}
}

// prefetchAhead asks for the memory some way beyond the vectors at m. The processor's own
// prefetcher stops at the end of each page.
func (v *vectors) prefetchAhead(m Mem) {
	const distance, line = 6 << 10, 64
	for offset := 0; offset < v.count*v.bytes(); offset += line {
		PREFETCHT1(m.Offset(distance + offset))
	}
}

func (s *isa) maximum() string {
	return s.function("Maximum", stencilSignature, func() {
		s.walk(2, 0, func(t *stencil, v *vectors, cells int) {
			x, largest := t.channel(t.x), make([]value, cells)
			for i := range largest {
				largest[i] = v.read(t.cells.at(x, i))
			}
			t.eachTap(x, nil, nil, func() {
				for i := range largest {
					for k, tap := range v.read(t.cells.at(x, i)).registers {
						r := largest[i].registers[k]
						VMAXPS(r, tap, r) // keeps a NaN in r
						s.replaceWhere(tap, unordered, tap, tap, r)
					}
				}
			})
			t.eachResult(largest, v.write)
		})
	})
}

// maximumBackward needs no flags: once a lane has passed on its gradient, it holds zero.
func (s *isa) maximumBackward() string {
	return s.function("MaximumBackward", "func(s Stencil[float32], dx, dy *float32)", func() {
		// Gradients are addressed by their offset from the values.
		toDX, toDY := word(Param("dx")), word(Param("dy"))
		SUBQ(address(Param("s").Field("X")), toDX)
		SUBQ(address(Param("s").Field("Y")), toDY)
		s.walk(1, 0, func(t *stencil, v *vectors, _ int) {
			x, y := t.channel(t.x), t.channel(t.y)
			largest, left := v.read(at(y)), v.read(Mem{Base: y, Index: toDY, Scale: 1})
			t.eachTap(x, nil, nil, func() {
				tap, dx := v.read(at(x)), Mem{Base: x, Index: toDX, Scale: 1}
				given := v.choose(tap, unordered, tap, left, v.choose(tap, equal, largest, left, v.zeros()))
				v.update(VXORPS, left, given)
				v.write(v.add(v.read(dx), given), dx)
			})
		})
	})
}
