package compute

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

const runningShare = 0.1

func runningStatistics(c *Call) (mean, variance backend.Buffer) {
	return c.Parameters[len(c.Parameters)-2], c.Parameters[len(c.Parameters)-1]
}

// useBatchStatistics makes n take its statistics from the batch or, outside training and when frozen, the running ones.
func useBatchStatistics(c *Call, n *backend.Normalize) {
	if c.Training && !c.Frozen && c.Mode != rltools.ModeEvaluation {
		n.Statistics = backend.PerChannel
		return
	}
	n.Statistics = backend.Given
	n.Mean, n.Variance = runningStatistics(c)
}

// normalize writes c.Out, and moves the running statistics towards the batch's if it used those.
func normalize(c *Call, n backend.Normalize, pre backend.Buffer) {
	c.Device.Normalize(n, c.Out, pre)
	if n.Statistics == backend.PerChannel {
		moveStatistics(c, &n)
	}
}

func moveStatistics(c *Call, n *backend.Normalize) {
	count := float64(n.Samples * n.Positions)
	mean, variance := runningStatistics(c)
	c.Device.MoveStatistics(backend.MoveStatistics{
		RunningMean: mean, RunningVariance: variance, Mean: n.Mean, Variance: n.Variance,
		Keep: 1 - runningShare, MeanShare: runningShare, VarianceShare: runningShare * count / (count - 1),
	})
}

type layerNormOp struct{ graph.Normalize }

func (o *layerNormOp) Needs(e Extent, _ bool) Needs {
	return Needs{Cache: Sizes{e.Rows() * o.Positions, e.Rows() * o.Positions}}
}

func (o *layerNormOp) normalization(c *Call) backend.Normalize {
	return backend.Normalize{
		Samples: c.Rows() * o.Positions, Positions: 1, Channels: o.Features, Statistics: backend.PerSample, Epsilon: o.Epsilon,
		X: c.In[0], Gamma: c.Parameters[0], Beta: c.Parameters[1], Mean: c.Cache[0], Variance: c.Cache[1],
	}
}

func (o *layerNormOp) Forward(c *Call)  { normalize(c, o.normalization(c), backend.Buffer{}) }
func (o *layerNormOp) Backward(c *Call) { normalizeBackward(c, o.normalization(c)) }

type batchNormOp struct{ layerNormOp }

func (o *batchNormOp) NeedsTwoRows() bool { return o.Positions == 1 }

func (o *batchNormOp) Needs(Extent, bool) Needs { return Needs{Cache: Sizes{o.Features, o.Features}} }

func (o *batchNormOp) normalization(c *Call) backend.Normalize {
	n := o.layerNormOp.normalization(c)
	n.Samples, n.Positions = c.Rows(), o.Positions
	useBatchStatistics(c, &n)
	return n
}

func (o *batchNormOp) Forward(c *Call)  { normalize(c, o.normalization(c), backend.Buffer{}) }
func (o *batchNormOp) Backward(c *Call) { normalizeBackward(c, o.normalization(c)) }

func normalizeBackward(c *Call, n backend.Normalize) {
	c.Device.NormalizeBackward(backend.NormalizeBackward{Normalize: n, DY: c.DOut, DX: c.DIn[0], DGamma: c.Gradients[0], DBeta: c.Gradients[1]})
}
