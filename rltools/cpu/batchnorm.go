package cpu

import "hyperdrone/rltools/cpu/internal/kernel"

// measureChannels writes the mean and variance. It sums differences from a guess at the mean, which
// lose no digits while the guess is within the spread. After a worse guess it sums again.
func (n *normalizer[T]) measureChannels() {
	centre, sums := n.work.values.take(n.width), takeSums(&n.work.sums, n.width)
	n.guessMean(sums)
	inverseCells := 1 / float64(len(n.x)/n.channels)
	for range 2 {
		n.spread(centre, n.mean)
		sums.clear()
		n.addSums(sums, n.x, centre, n.x, centre)
		sums.unfold(n.channels)
		again := false
		for c := range n.mean {
			miss, variance := sums.moments(c, inverseCells)
			n.mean[c], n.variance[c] = T(float64(centre[c])+miss), T(variance)
			again = again || miss*miss > variance && n.mean[c] != centre[c]
		}
		if !again {
			return
		}
	}
}

// guessMean writes the mean of a few cells from all over the batch. sums must be clear.
func (n *normalizer[T]) guessMean(sums sumPair) {
	cells := len(n.x) / n.channels
	rows, x := min(cells, summedRows), &n.x[0]
	n.kernels.ColumnSums(kernel.Sums[T]{
		Rows: rows, Columns: n.channels, Stride: (cells - 1) / max(rows-1, 1) * n.channels,
		A: x, B: x, CentreA: x, CentreB: x, First: &sums.first[0], Second: &sums.second[0],
	})
	for c := range n.mean {
		n.mean[c] = n.x[c] + T(sums.first[c]/float64(rows))
	}
}

// channelScale returns Gamma over the standard deviation, as a folded row.
func (n *normalizer[T]) channelScale() []T {
	scale := n.work.values.take(n.width)
	for c, gamma := range n.gamma {
		scale[c] = T(float64(gamma) * n.precision(c))
	}
	repeatPrefix(scale, n.channels)
	return scale
}

func (n *normalizer[T]) folded(values []T) []T { return n.spread(n.work.values.take(n.width), values) }

func (n *normalizer[T]) normalizeChannels() {
	r := kernel.Rescale[T]{Centre: &n.folded(n.mean)[0], Scale: &n.channelScale()[0], Shift: &n.folded(n.beta)[0]}
	for at := 0; at < len(n.x); at += n.block {
		n.finish(r, n.x[at:min(at+n.block, len(n.x))], at)
	}
}

func (n *normalizer[T]) givenBackward() {
	values := &n.work.values
	zeros, mean, room, sums := values.zeros(n.width), n.folded(n.mean), values.take(n.block), takeSums(&n.work.sums, n.width)
	r := kernel.Rescale[T]{Centre: &zeros[0], Scale: &n.channelScale()[0], Shift: &zeros[0]}
	for from := 0; from < len(n.x); from += n.block {
		to := min(from+n.block, len(n.x))
		g := n.gradient(room, from, to)
		if n.learns() {
			n.addSums(sums, g, zeros, n.x[from:to], mean)
		}
		if n.dx != nil {
			n.rescale(r, n.dx[from:to], g, nil)
		}
	}
	n.learnChannels(sums)
}

// learnChannels unfolds Σg and Σg·(x - mean), and adds them to the parameters' gradients.
func (n *normalizer[T]) learnChannels(sums sumPair) {
	sums.unfold(n.channels)
	for c := range n.channels {
		n.learn(c, sums.second[c]*n.precision(c), sums.first[c])
	}
}

// channelsBackward computes dx = γ/σ·(g - mean(g) - x̂·mean(g·x̂)). Between its two passes, dx holds g.
func (n *normalizer[T]) channelsBackward() {
	values := &n.work.values
	zeros, mean, room, sums := values.zeros(n.width), n.folded(n.mean), values.take(n.block), takeSums(&n.work.sums, n.width)
	for from := 0; from < len(n.x); from += n.block {
		to := min(from+n.block, len(n.x))
		if n.dx != nil {
			room = n.dx[from:to]
		}
		n.addSums(sums, n.gradient(room, from, to), zeros, n.x[from:to], mean)
	}
	n.learnChannels(sums)
	if n.dx == nil {
		return
	}
	gain, scale, shift := n.channelScale(), values.take(n.width), values.take(n.width)
	for c := range n.channels {
		share := -float64(gain[c]) / float64(len(n.x)/n.channels)
		scale[c], shift[c] = T(share*sums.second[c]/(float64(n.variance[c])+n.epsilon)), T(share*sums.first[c])
	}
	repeatPrefix(scale, n.channels)
	repeatPrefix(shift, n.channels)
	g := n.dx
	if n.saved == nil {
		g = n.dy
	}
	n.rescale(kernel.Rescale[T]{Centre: &mean[0], Scale: &scale[0], Shift: &shift[0], Gain: &gain[0]}, n.dx, n.x, g)
}
