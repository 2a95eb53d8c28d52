package layers

import (
	"cmp"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// BatchNorm is γ(x - μ)/√(v + Epsilon) + β for each feature of the last axis, with "gamma", "beta",
// "running_mean" and "running_var" [features]. μ and v are as for NormalizationBatch.
type BatchNorm struct {
	// Epsilon is 1e-5 if left out.
	Epsilon float64 `json:"eps"`
}

// Kind implements rltools.Layer.
func (BatchNorm) Kind() string { return "batch_norm" }

func init() { graph.Register(BatchNorm.lower) }

func (l BatchNorm) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	s.NotNegative("eps", l.Epsilon)
	declareBatchNorm(s, x.Features())
	return s.Node(&batchNormOp{x.Positions(), x.Features(), cmp.Or(l.Epsilon, backend.DefaultEpsilon)}, x.Shape, x)
}

const runningShare = 0.1

// declareBatchNorm declares a node's last parameters.
func declareBatchNorm(s *graph.Scope, channels int) {
	declareScaling(s, channels)
	s.Vector("running_mean", rltools.CategoryConstant, nil, channels)
	s.Vector("running_var", rltools.CategoryConstant, constant(1), channels)
}

func runningStatistics(c *graph.Call) (mean, variance backend.Buffer) {
	return c.Parameters[len(c.Parameters)-2], c.Parameters[len(c.Parameters)-1]
}

// useBatchStatistics makes n take its statistics from the batch or, outside training and when frozen, the running ones.
func useBatchStatistics(c *graph.Call, n *backend.Normalize) {
	if c.Training && !c.Frozen && c.Mode != rltools.ModeEvaluation {
		n.Statistics = backend.PerChannel
		return
	}
	n.Statistics = backend.Given
	n.Mean, n.Variance = runningStatistics(c)
}

// normalize writes c.Out, and moves the running statistics towards the batch's if it used those.
func normalize(c *graph.Call, n backend.Normalize, pre backend.Buffer) {
	c.Device.Normalize(n, c.Out, pre)
	if n.Statistics == backend.PerChannel {
		count := float64(n.Samples * n.Positions)
		mean, variance := runningStatistics(c)
		c.Device.MoveStatistics(backend.MoveStatistics{
			RunningMean: mean, RunningVariance: variance, Mean: n.Mean, Variance: n.Variance,
			Keep: 1 - runningShare, MeanShare: runningShare, VarianceShare: runningShare * count / (count - 1),
		})
	}
}

type batchNormOp struct {
	positions, features int
	epsilon             float64
}

func (o *batchNormOp) NeedsTwoRows() bool { return o.positions == 1 }

func (o *batchNormOp) Needs(graph.Extent, bool) graph.Needs {
	return graph.Needs{Cache: graph.Sizes{o.features, o.features}}
}

func (o *batchNormOp) normalization(c *graph.Call) backend.Normalize {
	n := backend.Normalize{
		Samples: c.Rows(), Positions: o.positions, Channels: o.features, Epsilon: o.epsilon,
		X: c.In[0], Gamma: c.Parameters[0], Beta: c.Parameters[1], Mean: c.Cache[0], Variance: c.Cache[1],
	}
	useBatchStatistics(c, &n)
	return n
}

func (o *batchNormOp) Forward(c *graph.Call) { normalize(c, o.normalization(c), backend.Buffer{}) }

func (o *batchNormOp) Backward(c *graph.Call) {
	c.Device.NormalizeBackward(backend.NormalizeBackward{
		Normalize: o.normalization(c), DY: c.DOut, DX: c.DIn[0], DGamma: c.Gradients[0], DBeta: c.Gradients[1],
	})
}
