package cpu

import "hyperdrone/rltools/cpu/internal/kernel"

// measureChannels writes the mean and variance. It sums differences from a guess at the mean, which
// lose no digits while the guess is within the spread. After a worse guess it sums again.
func (p *channelPass[T]) measureChannels() {
	centre := p.work.values.take(p.width)
	p.guessMean(p.sums[0])
	inverseCells := 1 / float64(len(p.x)/p.channels)
	for range 2 {
		p.centre = p.spread(centre, p.mean)
		sums, again := p.sum(sumMoments), false
		for c := range p.mean {
			miss, variance := sums.moments(c, inverseCells)
			p.mean[c], p.variance[c] = T(float64(centre[c])+miss), T(variance)
			again = again || miss*miss > variance && p.mean[c] != centre[c]
		}
		if !again {
			return
		}
	}
}

// guessMean writes the mean of a few cells from all over the batch. sums must be clear.
func (p *channelPass[T]) guessMean(sums sumPair) {
	cells := len(p.x) / p.channels
	rows, x := min(cells, summedRows), &p.x[0]
	p.kernels.ColumnSums(kernel.Sums[T]{
		Rows: rows, Columns: p.channels, Stride: (cells - 1) / max(rows-1, 1) * p.channels,
		A: x, B: x, CentreA: x, CentreB: x, First: &sums.first[0], Second: &sums.second[0],
	})
	for c := range p.mean {
		p.mean[c] = p.x[c] + T(sums.first[c]/float64(rows))
	}
}

// channelScale returns Gamma over the standard deviation, as a folded row.
func (p *channelPass[T]) channelScale() []T {
	scale := p.work.values.take(p.width)
	for c, gamma := range p.gamma {
		scale[c] = T(float64(gamma) * p.precision(c))
	}
	repeatPrefix(scale, p.channels)
	return scale
}

func (n *normalizer[T]) folded(values []T) []T { return n.spread(n.work.values.take(n.width), values) }

// outputRescaling returns what turns x into the activation's input.
func (p *channelPass[T]) outputRescaling() kernel.Rescale[T] {
	return kernel.Rescale[T]{Centre: &p.folded(p.mean)[0], Scale: &p.channelScale()[0], Shift: &p.folded(p.beta)[0]}
}

func (p *channelPass[T]) normalizeChannels() {
	p.rescaling = p.outputRescaling()
	p.run(writeOutput)
}

func (p *channelPass[T]) givenBackward() {
	p.rescaling = kernel.Rescale[T]{Centre: &p.zeros[0], Scale: &p.channelScale()[0], Shift: &p.zeros[0]}
	p.learnChannels(givenGradient)
}

// learnChannels returns Σg and Σg·(x - mean), and adds them to the parameters' gradients.
func (p *channelPass[T]) learnChannels(step channelStep) sumPair {
	p.centre = p.folded(p.mean)
	sums := p.sum(step)
	for c := range p.channels {
		p.learn(c, sums.second[c]*p.precision(c), sums.first[c])
	}
	return sums
}

// channelsBackward computes dx = γ/σ·(g - mean(g) - x̂·mean(g·x̂)). Between its two passes, dx holds g.
func (p *channelPass[T]) channelsBackward() {
	values, sums := &p.work.values, p.learnChannels(sumGradient)
	if p.dx == nil {
		return
	}
	gain, scale, shift := p.channelScale(), values.take(p.width), values.take(p.width)
	p.correct(scale, shift, gain, sums)
	repeatPrefix(scale, p.channels)
	repeatPrefix(shift, p.channels)
	p.writeGradient(finishGradient, p.centre, scale, shift, gain)
}

// correct writes the scale and shift of each channel, with which dx = gain·g + scale·(x - mean) + shift.
func (p *channelPass[T]) correct(scale, shift, gain []T, sums sumPair) {
	for c := range p.channels {
		share := -float64(gain[c]) / float64(len(p.x)/p.channels)
		scale[c], shift[c] = T(share*sums.second[c]/(float64(p.variance[c])+p.epsilon)), T(share*sums.first[c])
	}
}

// writeGradient takes folded rows.
func (p *channelPass[T]) writeGradient(step channelStep, mean, scale, shift, gain []T) {
	p.rescaling = kernel.Rescale[T]{Centre: &mean[0], Scale: &scale[0], Shift: &shift[0], Gain: &gain[0]}
	p.run(step)
}
