package layers

import (
	"cmp"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// LayerNorm is γ(x - μ)/√(v + Epsilon) + β, with the mean and the biased variance of the last axis,
// and "gamma" and "beta" [features].
type LayerNorm struct {
	// Epsilon is 1e-5 if left out.
	Epsilon float64 `json:"eps"`
}

// Kind implements rltools.Layer.
func (LayerNorm) Kind() string { return "layer_norm" }

func init() { graph.Register(LayerNorm.lower) }

func (l LayerNorm) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	s.NotNegative("eps", l.Epsilon)
	declareScaling(s, x.Features())
	return s.Node(&layerNormOp{x.Positions(), x.Features(), cmp.Or(l.Epsilon, backend.DefaultEpsilon)}, x.Shape, x)
}

func declareScaling(s *graph.Scope, channels int) {
	s.Vector("gamma", rltools.CategoryWeights, constant(1), channels)
	s.Vector("beta", rltools.CategoryBiases, nil, channels)
}

type layerNormOp struct {
	positions, features int
	epsilon             float64
}

func (o *layerNormOp) Needs(e graph.Extent, _ bool) graph.Needs {
	return graph.Needs{Cache: graph.Sizes{e.Rows() * o.positions, e.Rows() * o.positions}}
}

func (o *layerNormOp) normalization(c *graph.Call) backend.Normalize {
	return backend.Normalize{
		Samples: c.Rows() * o.positions, Positions: 1, Channels: o.features,
		Statistics: backend.PerSample, Epsilon: o.epsilon,
		X: c.In[0], Gamma: c.Parameters[0], Beta: c.Parameters[1], Mean: c.Cache[0], Variance: c.Cache[1],
	}
}

func (o *layerNormOp) Forward(c *graph.Call) {
	c.Device.Normalize(o.normalization(c), c.Out, backend.Buffer{})
}

func (o *layerNormOp) Backward(c *graph.Call) {
	c.Device.NormalizeBackward(backend.NormalizeBackward{
		Normalize: o.normalization(c), DY: c.DOut, DX: c.DIn[0], DGamma: c.Gradients[0], DBeta: c.Gradients[1],
	})
}
