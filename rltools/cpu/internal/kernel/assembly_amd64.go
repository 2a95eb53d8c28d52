//go:build !purego

package kernel

import "cmp"

// strip computes count tiles of a Block, one below the other, from row first on.
type strip func(b *Block[float32], first, count int)

// fetchingStrip also fetches b.Next, step bytes at a time, starting from bytes into it.
type fetchingStrip func(b *Block[float32], first, count, from, step int)

// dotStrips is the dot-product kernels for one number of columns.
type dotStrips struct {
	rows         int // of a tile of tall
	tall, single strip
}

// assembly is what the generator provides for one instruction set.
type assembly struct {
	lanes int
	// tiles is indexed by vectors-1, by whether the last vector is partial, and by rows-1.
	tiles [][2][]strip
	// fetching is the widest of them again, indexed by rows-1.
	fetching []fetchingStrip
	dots     [DotColumns]dotStrips
	// transpose takes a multiple of lanes rows and a multiple of four columns.
	transpose func(Move[float32])
	// set holds the kernels that need no Go around them.
	set Set[float32]
}

// complete returns the whole Set. The tiles decide the blocking's Lanes and Width.
func (a *assembly) complete(blocking Blocking) *Set[float32] {
	s := a.set
	s.Blocking, s.Ones = blocking, Generic().Ones
	s.Lanes, s.Width = a.lanes, a.lanes*len(a.tiles)
	s.Panel, s.Dots, s.Transpose = a.panel, a.dotProducts, a.transposeAny
	s.FusesRectified = true
	return &s
}

func (a *assembly) panel(b *Block[float32]) {
	if b.Next != nil && b.Columns == a.lanes*len(a.tiles) {
		a.panelFetching(b)
		return
	}
	kinds := &a.tiles[uint32(b.Columns-1)/uint32(a.lanes)]
	byHeight := kinds[min(b.Columns&(a.lanes-1), 1)]
	tallest := len(byHeight)
	whole := int(uint32(b.Rows) / uint32(tallest))
	rest := b.Rows - whole*tallest
	// A very short tile has too few sums to hide their latency, so it takes rows from its neighbour.
	borrow := whole > 0 && rest > 0 && rest <= tallest/2
	if borrow {
		whole, rest = whole-1, rest+tallest
	}
	if whole > 0 {
		byHeight[tallest-1](b, 0, whole)
	}
	if borrow {
		byHeight[rest/2-1](b, b.Rows-rest, 1)
		rest -= rest / 2
	}
	if rest > 0 {
		byHeight[rest-1](b, b.Rows-rest, 1)
	}
}

// panelFetching cuts the rows into the fewest tiles, of nearly equal height. With few rows memory is the
// limit, so every tile takes its share of the fetches.
func (a *assembly) panelFetching(b *Block[float32]) {
	const line = 64
	height := len(a.fetching)
	tiles := int(uint32(b.Rows+height-1) / uint32(height))
	for tiles*(height-1) >= b.Rows {
		height--
	}
	tall := b.Rows - tiles*(height-1)
	// At a step of one cache line, two tiles fetch a panel.
	panel := b.Depth * b.Columns
	bytes, fetches := 2*line*cmp.Or(b.NextLength, panel), panel*tiles
	step := min((bytes+fetches-1)/fetches, line)
	a.fetching[height-1](b, 0, tall, 0, step)
	if tall < tiles {
		a.fetching[height-2](b, tall*height, tiles-tall, tall*step*panel/(line/2), step)
	}
}

func (a *assembly) dotProducts(b *Block[float32]) {
	kernels := &a.dots[b.Columns-1]
	whole := b.Rows / kernels.rows
	if whole > 0 {
		kernels.tall(b, 0, whole)
	}
	if done := whole * kernels.rows; done < b.Rows {
		kernels.single(b, done, b.Rows-done)
	}
}

// transposeAny covers ragged edges with blocks that overlap their neighbours.
func (a *assembly) transposeAny(m Move[float32]) {
	const quad = 4
	if m.Rows < a.lanes {
		a = &avx2Assembly // narrower, and present wherever any assembly runs
	}
	if m.Rows < a.lanes || m.Columns < quad {
		transpose(m)
		return
	}
	part := func(i, rows, j, columns int) {
		a.transpose(Move[float32]{
			Rows: rows, Columns: columns, DstStride: m.DstStride, SrcStride: m.SrcStride,
			Dst: offset(m.Dst, j*m.DstStride+i), Src: offset(m.Src, i*m.SrcStride+j),
		})
	}
	band := func(i, rows int) {
		part(i, rows, 0, m.Columns&^(quad-1))
		if m.Columns%quad != 0 {
			part(i, rows, m.Columns-quad, quad)
		}
	}
	band(0, m.Rows&^(a.lanes-1))
	if m.Rows&(a.lanes-1) != 0 {
		band(m.Rows-a.lanes, a.lanes)
	}
}
