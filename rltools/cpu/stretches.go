package cpu

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/interrupt"
	"hyperdrone/internal/parallel"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

// minStretch is the fewest elements worth another thread in a pass over memory.
const minStretch = 16 << 10

// stretches returns how many threads share a pass over n elements. All passes divide them in the
// same way, so that a thread finds its part of the gradients in its own cache.
func stretches(n int) int {
	if n < 2*minStretch {
		return 1
	}
	return min(n/minStretch, parallel.Threads())
}

// stretchOf returns one of parts runs of n elements, which share no cache line.
func stretchOf(n, part, parts int) (from, to int) {
	length := backend.Align((n + parts - 1) / parts)
	return min(part*length, n), min((part+1)*length, n)
}

// flatPass is a pass over flat buffers, cut into stretches.
type flatPass[T rltools.Float] struct {
	kernels *kernel.Set[T]
	watch   *interrupt.Watch
	parts   int
	x       []T
	adam    kernel.Adam[T]
	each    elementwise[T]
	sgd     kernel.SGD[T]
	sums    []float64 // by part
}

// spread runs task, which is d.flat under another name, over x.
func (d *device[T]) spread(task parallel.Task, x []T) {
	p := &d.flat
	p.kernels, p.watch, p.parts, p.x = d.kernels, d.watch, stretches(len(x)), x
	if len(p.sums) < p.parts {
		p.sums = make([]float64, p.parts)
	}
	if p.parts == 1 {
		task.Run(0)
	} else {
		d.note(parallel.For(p.parts, task))
	}
	p.x, p.adam, p.sgd, p.each = nil, kernel.Adam[T]{}, kernel.SGD[T]{}, elementwise[T]{}
}

// spreadSum is spread for a task that sets its part of sums.
func (d *device[T]) spreadSum(task parallel.Task, x []T) (sum float64) {
	d.spread(task, x)
	for _, part := range d.flat.sums[:d.flat.parts] {
		sum += part
	}
	return sum
}

type clearing[T rltools.Float] flatPass[T]

func (p *clearing[T]) Run(part int) {
	from, to := stretchOf(len(p.x), part, p.parts)
	clear(p.x[from:to])
}

type squaring[T rltools.Float] flatPass[T]

func (p *squaring[T]) Run(part int) {
	from, to := stretchOf(len(p.x), part, p.parts)
	p.sums[part] = p.kernels.SumSquares(p.x[from:to])
}

type comparing[T rltools.Float] flatPass[T]

func (p *comparing[T]) Run(part int) {
	from, to := stretchOf(len(p.x), part, p.parts)
	p.sums[part] = p.kernels.SquaredError(p.x[from:to], p.each.a[from:to], p.each.b[from:to], p.each.scale)
}

type adamStep[T rltools.Float] flatPass[T]

func (p *adamStep[T]) Run(part int) {
	from, to := stretchOf(len(p.x), part, p.parts)
	a := p.adam
	a.Parameters, a.Gradients, a.M, a.V = p.x[from:to], a.Gradients[from:to], a.M[from:to], a.V[from:to]
	p.kernels.Adam(a)
}

type sgdStep[T rltools.Float] flatPass[T]

func (p *sgdStep[T]) Run(part int) {
	from, to := stretchOf(len(p.x), part, p.parts)
	s := p.sgd
	s.Parameters, s.Gradients = p.x[from:to], s.Gradients[from:to]
	if s.V != nil {
		s.V = s.V[from:to]
	}
	p.kernels.SGD(s)
}
