package cpu

import "hyperdrone/rltools"

// pollElements is how many elements the slowest activation handles in a few milliseconds.
const pollElements = 64 << 10

// elementwise is the operands of a flatPass that writes its x.
type elementwise[T rltools.Float] struct {
	activation rltools.Activation
	a, b, sums []T
	scale      T
}

type copying[T rltools.Float] flatPass[T]

func (p *copying[T]) Run(part int) {
	from, to := stretchOf(len(p.x), part, p.parts)
	copyCached(p.x[from:to], p.each.a[from:to])
}

// copyCached leaves dst in the cache for its next reader. Go's copy bypasses the cache from 2 MiB on.
func copyCached[T rltools.Float](dst, src []T) {
	const piece = 1 << 16
	for ; len(dst) > piece; dst, src = dst[piece:], src[piece:] {
		copy(dst[:piece], src)
	}
	copy(dst, src)
}

type activatingBackward[T rltools.Float] flatPass[T]

func (p *activatingBackward[T]) Run(part int) {
	for from, end := stretchOf(len(p.x), part, p.parts); from < end; from += pollElements {
		p.watch.Poll()
		to := min(from+pollElements, end)
		p.kernels.ActivateBackward[p.each.activation](p.x[from:to], p.each.a[from:to], p.each.b[from:to])
	}
}

type adding[T rltools.Float] flatPass[T]

func (p *adding[T]) Run(part int) {
	const block = 2048 // stays in the first-level cache through the three kernels
	e := &p.each
	for from, end := stretchOf(len(p.x), part, p.parts); from < end; from += block {
		p.watch.Poll()
		to := min(from+block, end)
		copy(e.sums[from:to], e.a[from:to])
		p.kernels.Blend(e.sums[from:to], e.b[from:to], 1, 1)
		p.kernels.Activate[e.activation](p.x[from:to], e.sums[from:to])
	}
}
