package cpu

import (
	"math"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/interrupt"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

// normalizer is the operands of a normalisation, with what all kinds of statistics share.
type normalizer[T rltools.Float] struct {
	folding[T]
	work                     *channelWork[T]
	watch                    *interrupt.Watch
	activation               rltools.Activation
	epsilon                  float64
	x, gamma, mean, variance []T
	beta, y, pre             []T // forward
	dy, saved, dx            []T // backward
	dGamma, dBeta            []T
}

// newNormalizer returns false if there is no working memory.
func (d *device[T]) newNormalizer(op *backend.Normalize) (normalizer[T], bool) {
	cells, statistics := op.Samples*op.Positions, op.Channels
	n := normalizer[T]{
		folding: newFolding(d.kernels, op.Channels, cells), work: &d.channel, watch: d.watch, activation: op.Activation, epsilon: op.Epsilon,
	}
	if op.Statistics == backend.PerSample {
		statistics = op.Samples
	}
	n.x, n.gamma = operand[T](op.X, cells*op.Channels), operand[T](op.Gamma, op.Channels)
	n.mean, n.variance = operand[T](op.Mean, statistics), operand[T](op.Variance, statistics)
	// The most that any pass takes, none longer than a block, beside those of each chunk.
	const valuePieces, sumPieces = 8, 4
	chunks := channelChunks(len(n.x))
	return n, d.makeRoom(valuePieces+2*chunks, n.block, sumPieces+2*chunks, max(n.width, groupSamples)+kernel.SumsPadding)
}

func (d *device[T]) Normalize(op backend.Normalize, y, pre backend.Buffer) {
	n, ok := d.newNormalizer(&op)
	if !ok {
		return
	}
	n.beta, n.y, n.pre = operand[T](op.Beta, op.Channels), operand[T](y, len(n.x)), optional[T](pre, len(n.x))
	if op.Statistics == backend.PerSample {
		n.normalizeSamples()
		return
	}
	p := n.startPasses()
	if op.Statistics == backend.PerChannel {
		p.measureChannels()
	}
	p.normalizeChannels()
	d.note(p.finishPasses())
}

func (d *device[T]) NormalizeBackward(op backend.NormalizeBackward) {
	n, ok := d.newNormalizer(&op.Normalize)
	if !ok {
		return
	}
	n.dy, n.dx = operand[T](op.DY, len(n.x)), optional[T](op.DX, len(n.x))
	n.dGamma, n.dBeta = optional[T](op.DGamma, op.Channels), optional[T](op.DBeta, op.Channels)
	if op.Activation != rltools.Identity {
		n.saved = operand[T](op.Saved, len(n.x))
	}
	if op.Statistics == backend.PerSample {
		n.samplesBackward()
		return
	}
	p := n.startPasses()
	if op.Statistics == backend.PerChannel {
		p.channelsBackward()
	} else {
		p.givenBackward()
	}
	d.note(p.finishPasses())
}

// precision is the inverse of the standard deviation of channel or sample i.
func (n *normalizer[T]) precision(i int) float64 {
	return 1 / math.Sqrt(float64(n.variance[i])+n.epsilon)
}

// finish rescales in, which stands for the elements from at on, and activates it.
func (n *normalizer[T]) finish(r kernel.Rescale[T], in []T, at int) {
	y := n.y[at:][:len(in)]
	if n.pre == nil && (n.activation == rltools.Identity || n.activation == rltools.ReLU) {
		r.ReLU = n.activation == rltools.ReLU
		n.rescale(r, y, in, nil)
		return
	}
	pre := y
	if n.pre != nil {
		pre = n.pre[at:][:len(in)]
	}
	n.rescale(r, pre, in, nil)
	n.kernels.Activate[n.activation](y, pre)
}

// gradient returns that of the activation's input for a range of elements: dy itself, or room.
func (n *normalizer[T]) gradient(room []T, from, to int) []T {
	if n.activation == rltools.Identity {
		return n.dy[from:to]
	}
	n.kernels.ActivateBackward[n.activation](room[:to-from], n.dy[from:to], n.saved[from:to])
	return room[:to-from]
}

func (n *normalizer[T]) learns() bool { return n.dGamma != nil || n.dBeta != nil }

// learn adds to the gradients of channel c.
func (n *normalizer[T]) learn(c int, dGamma, dBeta float64) {
	if n.dGamma != nil {
		n.dGamma[c] += T(dGamma)
	}
	if n.dBeta != nil {
		n.dBeta[c] += T(dBeta)
	}
}

func (d *device[T]) MoveStatistics(op backend.MoveStatistics) {
	means := backend.Host[T](op.RunningMean)
	variances, batchVariances := operand[T](op.RunningVariance, len(means)), operand[T](op.Variance, len(means))
	for i, batchMean := range operand[T](op.Mean, len(means)) {
		mean := T(op.Keep)*means[i] + T(op.MeanShare)*batchMean
		variance := T(op.Keep)*variances[i] + T(op.VarianceShare)*batchVariances[i]
		if 0*mean == 0 && 0*variance == 0 { // both are finite
			means[i], variances[i] = mean, variance
		}
	}
}
