//go:build !purego

package kernel

import "sync"

// Whatever has no assembly keeps its plain Go version.
var neon = sync.OnceValue(func() *Set[float32] {
	s := *Generic()
	// A panel of B takes 16 KB, half of the smallest first-level cache, and a block of A 96 KB.
	s.Blocking = Blocking{Lanes: neonLanes, Width: neonLanes * (len(neonTiles) - 1), Depth: 256, Height: 96, Breadth: 256}
	s.Panel, s.Dots, s.Transpose = neonPanel, neonDotProducts, neonTransposeAny
	useNEON(&s)
	s.GRUStep, s.FastGRUStep = stepWith(s.GRU), stepWith(s.FastGRU)
	return &s
})

// NEON returns the kernels for Advanced SIMD, which every arm64 processor has.
func NEON() *Set[float32] { return neon() }

const neonLanes = 4

// strip computes count tiles of a Block, one below the other, from row first on.
type strip func(b *Block[float32], first, count int)

// cover computes a Block with tiles of 1, 2... rows.
func cover(b *Block[float32], byHeight []strip) {
	tallest := len(byHeight)
	if whole := b.Rows / tallest; whole > 0 {
		byHeight[tallest-1](b, 0, whole)
	}
	if rest := b.Rows % tallest; rest > 0 {
		byHeight[rest-1](b, b.Rows-rest, 1)
	}
}

func neonPanel(b *Block[float32]) {
	vectors := 0 // stands for part of one; in wider tiles the last vector overlaps its neighbour
	if b.Columns >= neonLanes {
		vectors = (b.Columns + neonLanes - 1) / neonLanes
	}
	cover(b, neonTiles[vectors])
}

func neonDotProducts(b *Block[float32]) { cover(b, neonDots[b.Columns-1]) }

// neonTransposeAny covers the last rows with a band that overlaps its neighbour.
func neonTransposeAny(m Move[float32]) {
	if m.Rows < neonLanes {
		transpose(m)
		return
	}
	last := m.Rows - neonLanes
	m.Rows &^= neonLanes - 1
	neonTranspose(m)
	if last%neonLanes != 0 {
		m.Rows, m.Dst, m.Src = neonLanes, offset(m.Dst, last), offset(m.Src, last*m.SrcStride)
		neonTranspose(m)
	}
}
