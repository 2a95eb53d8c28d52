package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build" //nolint:revive,staticcheck // reads as assembly
	"github.com/mmcloughlin/avo/gotypes"
	. "github.com/mmcloughlin/avo/operand" //nolint:revive,staticcheck // reads as assembly
	"github.com/mmcloughlin/avo/reg"
)

// stripSignature computes count tiles of a Block, one below the other, from row first on.
const stripSignature = "func(b *Block[float32], first, count int)"

// tileUnroll applies to the tallest tiles, which do nearly all the work, and to those that fetch.
const tileUnroll = 4

// tiles emits the micro-kernel in every shape, listed by width, raggedness and height.
func (s *isa) tiles() string {
	var widths []string
	for i, tallest := range s.tileRows {
		var kinds []string
		for _, ragged := range []bool{false, true} {
			var heights []string
			for rows := 1; rows <= tallest; rows++ {
				t := tile{isa: s, rows: rows, vectors: i + 1, ragged: ragged}
				heights = append(heights, s.function(t.name(), stripSignature, t.emit))
			}
			kinds = append(kinds, list(heights))
		}
		widths = append(widths, list(kinds))
	}
	return "[][2][]strip" + list(widths)
}

// fetchingTiles emits the widest tiles again, by height, with fetches among their terms.
func (s *isa) fetchingTiles() string {
	var heights []string
	for rows := 1; rows <= s.tileRows[len(s.tileRows)-1]; rows++ {
		t := tile{isa: s, rows: rows, vectors: len(s.tileRows), fetches: true}
		heights = append(heights, s.function(t.name()+"Fetching", "func(b *Block[float32], first, count, from, step int)", t.emit))
	}
	return "[]fetchingStrip" + list(heights)
}

// tile is a rectangle of C held in registers. If it is ragged, its last vector is partial.
type tile struct {
	*isa
	rows, vectors   int
	ragged, fetches bool

	block          gotypes.Component
	last           *partial
	next, nextStep reg.GPVirtual
	sums           [][]vector // [rows][vectors]
}

func (t *tile) name() string {
	name := fmt.Sprintf("Tile%dx%d", t.rows, t.vectors*t.lanes)
	if t.ragged {
		name += "Ragged"
	}
	return name
}

func (t *tile) part(column int) *partial {
	if column == t.vectors-1 {
		return t.last
	}
	return nil
}

func (t *tile) column(row reg.GPVirtual, j int) Mem { return Mem{Base: row, Disp: j * t.bytes()} }

// startOfStrip returns row first of a matrix.
func startOfStrip(matrix gotypes.Component, rowStride reg.GPVirtual) reg.GPVirtual {
	p := word(Param("first"))
	IMULQ(rowStride, p)
	ADDQ(address(matrix), p)
	return p
}

func (t *tile) emit() {
	t.block = Dereference(Param("b"))
	if t.ragged {
		count := word(t.block.Field("Columns"))
		ANDQ(U8(t.lanes-1), count)
		t.last = t.firstLanes(count)
	}
	if t.fetches {
		t.next, t.nextStep = word(t.block.Field("Next")), word(Param("step"))
		ADDQ(address(Param("from")), t.next)
	}
	aStride := stride(t.block.Field("ARowStride"))
	aRows := newRowAddresses(aStride, t.rows)
	a := startOfStrip(t.block.Field("A"), aStride)
	c := startOfStrip(t.block.Field("C"), stride(t.block.Field("CStride")))
	repeat(word(Param("count")), func() {
		t.start()
		t.multiply(duplicate(a), aRows)
		t.finish(c)
		aRows.skip(a, t.rows)
	})
}

// start sets the sums to the bias, or to zero.
func (t *tile) start() {
	t.sums = make([][]vector, t.rows)
	for range t.vectors {
		t.sums[0] = append(t.sums[0], t.zero())
	}
	ifNotNil(t.block.Field("Bias"), func() {
		bias := word(t.block.Field("Bias"))
		for j, sum := range t.sums[0] {
			VMOVUPS(t.loadOperand(t.column(bias, j), t.part(j)), sum)
		}
	})
	for i := 1; i < t.rows; i++ {
		for _, first := range t.sums[0] {
			sum := t.vector()
			VMOVAPS(first, sum)
			t.sums[i] = append(t.sums[i], sum)
		}
	}
}

func (t *tile) multiply(a reg.GPVirtual, aRows rowAddresses) {
	b, depth := word(t.block.Field("B")), word(t.block.Field("Depth"))
	aStep, bStep := stride(t.block.Field("ADepthStride")), stride(t.block.Field("BStride"))
	term := func() {
		right := make([]vector, t.vectors)
		for j := range right {
			right[j] = t.load(t.column(b, j), t.part(j))
		}
		for i, sums := range t.sums {
			left := t.broadcast(aRows.at(a, i))
			for j, sum := range sums {
				VFMADD231PS(right[j], left, sum)
			}
		}
		ADDQ(aStep, a)
		ADDQ(bStep, b)
	}
	if t.rows < t.tileRows[t.vectors-1] && !t.fetches {
		repeat(depth, term)
		return
	}
	consume(depth, tileUnroll, func() {
		for i := range tileUnroll {
			term()
			t.fetch(i)
		}
	})
	ifRemainder(depth, func() { repeat(depth, term) })
}

// fetch follows term i, and asks for half as many cache lines as the terms read of B.
func (t *tile) fetch(i int) {
	const line = 64
	lines := t.vectors * t.bytes() / line
	for n := i * lines / 2; t.fetches && n < (i+1)*lines/2; n++ {
		PREFETCHT1(at(t.next))
		ADDQ(t.nextStep, t.next)
	}
}

// finish stores the sums and moves c to the next tile.
func (t *tile) finish(c reg.GPVirtual) {
	cStride := stride(t.block.Field("CStride"))
	ifTrue(t.block.Field("Accumulate"), func() {
		old := duplicate(c)
		for _, sums := range t.sums {
			for j, sum := range sums {
				VADDPS(t.loadOperand(t.column(old, j), t.part(j)), sum, sum)
			}
			ADDQ(cStride, old)
		}
	})
	ifTrue(t.block.Field("ReLU"), func() {
		var all []vector
		for _, sums := range t.sums {
			all = append(all, sums...)
		}
		t.rectify(t.lanes, all...)
	})
	t.throughReLU(t.block, c, func(row reg.GPVirtual, apply func(sum, rectified vector)) {
		for _, sums := range t.sums {
			for j, sum := range sums {
				apply(sum, t.load(t.column(row, j), t.part(j)))
			}
			ADDQ(cStride, row)
		}
	})
	var columns reg.GPVirtual
	if t.ragged && !t.masks {
		columns = word(t.block.Field("Columns"))
	}
	for _, sums := range t.sums {
		for j, sum := range sums {
			t.store(sum, t.column(c, j), t.part(j), columns)
		}
		ADDQ(cStride, c)
	}
}

// throughReLU applies a Block's Rectified, if it has one. each is given the row of it that matches c.
func (s *isa) throughReLU(block gotypes.Component, c reg.GPVirtual, each func(row reg.GPVirtual, apply func(sum, rectified vector))) {
	ifNotNil(block.Field("Rectified"), func() {
		zero := s.zero()
		each(rectifiedRow(block, c), func(sum, rectified vector) { s.replaceWhere(zero, notLess, rectified, rectified, sum) })
	})
}

func rectifiedRow(block gotypes.Component, c reg.GPVirtual) reg.GPVirtual {
	row := word(block.Field("Rectified"))
	SUBQ(address(block.Field("C")), row)
	ADDQ(c, row)
	return row
}
