package cpu

import "hyperdrone/rltools/cpu/internal/kernel"

// groupSamples is the most samples that are normalised together.
const groupSamples = 128

// sampleGroup is as many whole samples as fit a block, or else one sample that takes several.
type sampleGroup struct {
	first, rows int // samples
	size, block int // elements
}

func (n *normalizer[T]) groups(yield func(sampleGroup) bool) {
	samples := len(n.mean)
	g := sampleGroup{size: len(n.x) / samples, block: n.block}
	for most := min(max(n.block/g.size, 1), groupSamples); g.first < samples; g.first += most {
		n.watch.Poll()
		if g.rows = min(most, samples-g.first); !yield(g) {
			return
		}
	}
}

// pieces yields the group's ranges of elements, each of which is a matrix with g.rows rows.
func (g sampleGroup) pieces(yield func(from, to int) bool) {
	end := (g.first + g.rows) * g.size
	for from := g.first * g.size; from < end && yield(from, min(from+g.block, end)); {
		from += g.block
	}
}

// addRowSums is addSums along the rows of a piece.
func (n *normalizer[T]) addRowSums(sums sumPair, rows int, a, centreA, b, centreB []T) {
	width := len(a) / rows
	for at := 0; at < width; at += normBlock {
		n.kernels.RowSums(kernel.Sums[T]{
			Rows: rows, Columns: min(normBlock, width-at), Stride: width, A: &a[at], B: &b[at],
			CentreA: &centreA[0], CentreB: &centreB[0], First: &sums.first[0], Second: &sums.second[0],
		})
	}
}

// measureSamples writes a group's means and variances, as measureChannels does. The first piece
// gives the guess.
func (n *normalizer[T]) measureSamples(g sampleGroup, sums sumPair) {
	mean, variance, x := n.mean[g.first:][:g.rows], n.variance[g.first:][:g.rows], n.x[g.first*g.size:]
	for i := range mean {
		mean[i] = x[i*g.size]
	}
	width := min(g.size, g.block)
	sums = sumPair{sums.first[:g.rows], sums.second[:g.rows]}
	sums.clear()
	n.addRowSums(sums, g.rows, x[:g.rows*width], mean, x, mean)
	inverseWidth, inverseSize := 1/float64(width), 1/float64(g.size)
	for i := range mean {
		mean[i] += T(sums.first[i] * inverseWidth)
	}
	for range 2 {
		sums.clear()
		for from, to := range g.pieces {
			n.addRowSums(sums, g.rows, n.x[from:to], mean, n.x[from:to], mean)
		}
		again := false
		for i, centre := range mean {
			miss, spread := sums.moments(i, inverseSize)
			mean[i], variance[i] = T(float64(centre)+miss), T(spread)
			again = again || miss*miss > spread && mean[i] != centre
		}
		if !again {
			return
		}
	}
}

// standardizer returns what turns a piece of g into x̂, having filled precision.
func (n *normalizer[T]) standardizer(g sampleGroup, precision, zeros []T) kernel.Rescale[T] {
	for i := range g.rows {
		precision[i] = T(n.precision(g.first + i))
	}
	return kernel.Rescale[T]{Rows: g.rows, Centre: &n.mean[g.first], Scale: &precision[0], Shift: &zeros[0]}
}

func (n *normalizer[T]) rescaleRows(r kernel.Rescale[T], y, x []T) {
	r.Columns, r.Y, r.X = len(x)/r.Rows, &y[0], &x[0]
	n.kernels.RescaleRows(r)
}

func (n *normalizer[T]) normalizeSamples() {
	values := &n.work.values
	zeros, precision, sums := values.zeros(max(n.width, groupSamples)), values.take(groupSamples), takeSums(&n.work.sums, groupSamples)
	affine := kernel.Rescale[T]{Centre: &zeros[0], Scale: &n.folded(n.gamma)[0], Shift: &n.folded(n.beta)[0]}
	for g := range n.groups {
		n.measureSamples(g, sums)
		standardize := n.standardizer(g, precision, zeros)
		for from, to := range g.pieces {
			n.rescaleRows(standardize, n.y[from:to], n.x[from:to])
			n.finish(affine, n.y[from:to], from)
		}
	}
}

// samplesBackward computes dx = (h - mean(h) - x̂·mean(h·x̂))/σ, where h = γ·g. Between its two
// passes over a group, dx holds h.
func (n *normalizer[T]) samplesBackward() {
	values := &n.work.values
	zeros, room, standard := values.zeros(max(n.width, groupSamples)), values.take(n.block), values.take(n.block)
	precision, scale, shift := values.take(groupSamples), values.take(groupSamples), values.take(groupSamples)
	byChannel, bySample := takeSums(&n.work.sums, n.width), takeSums(&n.work.sums, groupSamples)
	weigh := kernel.Rescale[T]{Centre: &zeros[0], Scale: &n.folded(n.gamma)[0], Shift: &zeros[0]}
	for g := range n.groups {
		standardize, mean := n.standardizer(g, precision, zeros), n.mean[g.first:]
		for from, to := range g.pieces {
			gradient := n.gradient(room, from, to)
			if n.learns() {
				n.rescaleRows(standardize, standard, n.x[from:to])
				n.addSums(byChannel, gradient, zeros, standard, zeros)
			}
			if n.dx != nil {
				n.rescale(weigh, n.dx[from:to], gradient, nil)
				n.addRowSums(bySample, g.rows, n.dx[from:to], zeros, n.x[from:to], mean)
			}
		}
		if n.dx == nil {
			continue
		}
		inverseSize := 1 / float64(g.size)
		for i := range g.rows {
			p := float64(precision[i])
			scale[i], shift[i] = T(-p*p*p*inverseSize*bySample.second[i]), T(-p*inverseSize*bySample.first[i])
			bySample.first[i], bySample.second[i] = 0, 0
		}
		from, to := g.first*g.size, (g.first+g.rows)*g.size
		r := kernel.Rescale[T]{Rows: g.rows, Centre: &mean[0], Scale: &scale[0], Shift: &shift[0], G: &n.dx[from], Gain: &precision[0]}
		n.rescaleRows(r, n.dx[from:to], n.x[from:to])
	}
	byChannel.unfold(n.channels)
	for c := range n.channels {
		n.learn(c, byChannel.second[c], byChannel.first[c])
	}
}
