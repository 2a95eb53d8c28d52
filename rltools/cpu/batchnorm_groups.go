package cpu

import (
	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

func (d *device[T]) Measure(op backend.Normalize) {
	if n, ok := d.newNormalizer(&op); ok {
		p := n.startPasses()
		p.measureChannels()
		d.note(p.finishPasses())
	}
}

func (d *device[T]) SumGradients(op backend.NormalizeBackward, correction backend.Buffer) {
	p, ok := d.startRecomputing(&op)
	if !ok {
		return
	}
	p.dGamma, p.dBeta = optional[T](op.DGamma, op.Channels), optional[T](op.DBeta, op.Channels)
	sums := p.learnChannels(sumGradient)
	if terms := optional[T](correction, 2*op.Channels); terms != nil {
		p.correct(terms[:op.Channels], terms[op.Channels:], p.channelScale(), sums)
	}
	d.note(p.finishPasses())
}

func (d *device[T]) GroupGradient(op backend.NormalizeBackward, correction backend.Buffer) {
	p, ok := d.startRecomputing(&op)
	if !ok {
		return
	}
	p.dx = operand[T](op.DX, len(p.x))
	if terms := optional[T](correction, 2*op.Channels); terms != nil {
		p.writeGradient(wholeGradient, p.folded(p.mean), p.folded(terms[:op.Channels]), p.folded(terms[op.Channels:]), p.channelScale())
	} else {
		p.givenBackward()
	}
	d.note(p.finishPasses())
}

// startRecomputing starts backward passes that have no saved activations. It returns false if there is no working memory.
func (d *device[T]) startRecomputing(op *backend.NormalizeBackward) (*channelPass[T], bool) {
	n, ok := d.newNormalizer(&op.Normalize)
	if !ok {
		return nil, false
	}
	n.dy, n.beta = operand[T](op.DY, len(n.x)), operand[T](op.Beta, op.Channels)
	p := n.startPasses()
	if op.Activation != rltools.Identity {
		p.recomputing = p.outputRescaling()
		for i := range p.chunks {
			p.recomputed[i] = p.work.values.take(p.block)
		}
	}
	return p, true
}

// blockGradient is gradient for a chunk's block. If nothing was saved, it repeats the forward pass on the block.
func (p *channelPass[T]) blockGradient(chunk int, room []T, from, to int) []T {
	if p.activation == rltools.Identity || p.saved != nil {
		return p.gradient(room, from, to)
	}
	saved, r := p.recomputed[chunk][:to-from], p.recomputing
	r.ReLU = p.activation == rltools.ReLU
	p.rescale(r, saved, p.x[from:to], nil)
	if !r.ReLU && !backend.NeedsInput(p.activation) {
		p.kernels.Activate[p.activation](saved, saved)
	}
	p.kernels.ActivateBackward[p.activation](room[:to-from], p.dy[from:to], saved)
	return room[:to-from]
}
