package cpu

import (
	"hyperdrone/internal/parallel"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

// A pass is cut by its size alone, so that its sums do not depend on the number of threads.
const minChunkElements, maxChunks = 32 << 10, 32

func channelChunks(elements int) int { return min(max(elements/minChunkElements, 1), maxChunks) }

// channelStep is what a pass does with each block.
type channelStep uint8

const (
	sumMoments     channelStep = iota // of x - centre
	writeOutput                       // by rescale
	sumGradient                       // g and g·(x - centre), leaving g in dx
	givenGradient                     // sumGradient if wanted, and dx by rescale
	finishGradient                    // dx by rescale, from x and g
	wholeGradient                     // g, and dx from it as in finishGradient
)

// channelPass goes once through a normalisation by channel, as a parallel.Task.
type channelPass[T rltools.Float] struct {
	normalizer[T]
	step          channelStep
	rescaling     kernel.Rescale[T]
	centre, zeros []T
	failure       error
	chunks        int
	rooms         [maxChunks][]T
	sums          [maxChunks]sumPair

	// Without saved activations, recomputing gives a block of them, in each chunk's recomputed.
	recomputing kernel.Rescale[T]
	recomputed  [maxChunks][]T
}

// startPasses readies the passes of one operation.
func (n *normalizer[T]) startPasses() *channelPass[T] {
	p := &n.work.pass
	p.normalizer, p.chunks, p.zeros = *n, channelChunks(len(n.x)), n.work.values.zeros(n.width)
	for i := range p.chunks {
		p.rooms[i], p.sums[i] = n.work.values.take(n.block), takeSums(&n.work.sums, n.width)
	}
	return p
}

// finishPasses drops the references to the operands, which the caller may free, and returns the first failure.
func (p *channelPass[T]) finishPasses() error {
	err := p.failure
	p.normalizer, p.failure = normalizer[T]{}, nil
	return err
}

func (p *channelPass[T]) run(step channelStep) {
	if p.step = step; p.chunks == 1 {
		p.Run(0)
	} else if err := parallel.For(p.chunks, p); p.failure == nil {
		p.failure = err
	}
}

// sum runs a step and returns its sums for each channel.
func (p *channelPass[T]) sum(step channelStep) sumPair {
	for _, s := range p.sums[:p.chunks] {
		s.clear()
	}
	p.run(step)
	total := p.sums[0]
	for _, s := range p.sums[1:p.chunks] {
		for c := range s.first {
			total.first[c] += s.first[c]
			total.second[c] += s.second[c]
		}
	}
	total.unfold(p.channels)
	return total
}

func (p *channelPass[T]) Run(chunk int) {
	blocks, room, sums := (len(p.x)+p.block-1)/p.block, p.rooms[chunk], p.sums[chunk]
	for block := blocks * chunk / p.chunks; block < blocks*(chunk+1)/p.chunks; block++ {
		p.watch.Poll()
		from, to := block*p.block, min((block+1)*p.block, len(p.x))
		x := p.x[from:to]
		switch p.step {
		case sumMoments:
			p.addSums(sums, x, p.centre, x, p.centre)
		case writeOutput:
			p.finish(p.rescaling, x, from)
		case sumGradient:
			if p.dx != nil {
				room = p.dx[from:to]
			}
			p.addSums(sums, p.blockGradient(chunk, room, from, to), p.zeros, x, p.centre)
		case givenGradient:
			g := p.blockGradient(chunk, room, from, to)
			if p.learns() {
				p.addSums(sums, g, p.zeros, x, p.centre)
			}
			if p.dx != nil {
				p.rescale(p.rescaling, p.dx[from:to], g, nil)
			}
		case finishGradient:
			g := p.dx
			if p.saved == nil {
				g = p.dy
			}
			p.rescale(p.rescaling, p.dx[from:to], x, g[from:to])
		case wholeGradient:
			p.rescale(p.rescaling, p.dx[from:to], x, p.blockGradient(chunk, room, from, to))
		}
	}
}
