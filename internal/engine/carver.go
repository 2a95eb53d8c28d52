package engine

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/compute"
)

// carver divides a block into aligned buffers. Past the block's end it only adds up their sizes.
type carver struct {
	block backend.Buffer
	used  int
	// If steps is set, each buffer has room for that many consecutive steps, and take returns count of them, from first
	// on.
	steps, first, count int
}

func (c *carver) take(n int) (b backend.Buffer) {
	whole := n * max(c.steps, 1)
	if whole <= c.block.Len()-c.used {
		b = c.block.Slice(c.used+c.first*n, n*max(c.count, 1))
	}
	c.used = min(c.used+backend.Align(whole), 1<<60) // saturates where no allocation could succeed
	return b
}

func (c *carver) takeAll(sizes compute.Sizes) (buffers compute.Buffers) {
	for i, n := range sizes {
		buffers[i] = c.take(n)
	}
	return buffers
}
