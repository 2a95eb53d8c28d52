package layers

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// SampleAndSquash is the head of a SAC policy. It splits the last axis into [μ | ℓ], clamps ℓ to
// [-20, 2] and gives a = tanh(μ + e^ℓ·ε) with standard normal ε, or tanh μ in evaluation mode.
// A forward pass also keeps, for the model's LogProb,
//
//	log π = Σ(-½ε² - ℓ - ½ln 2π - ln(1 - a² + 1e-6))
type SampleAndSquash struct{}

// Kind implements rltools.Layer.
func (SampleAndSquash) Kind() string { return "sample_and_squash" }

func init() { graph.Register(SampleAndSquash.lower) }

func (SampleAndSquash) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	if x.Features()%2 != 0 {
		s.Fail(rltools.ErrShape, "expected an even number of features, means then log-stds, got %d", x.Features())
	}
	op := &squashOp{positions: x.Positions(), units: x.Features() / 2}
	return s.Node(op, graph.WithFeatures(x, op.units), x)
}

type squashOp struct {
	noMemory
	positions, units int
}

func (s *squashOp) LogProbWidth() int { return s.positions }

func (s *squashOp) operands(c *graph.Call) backend.Squash {
	return backend.Squash{Rows: c.Rows() * s.positions, Units: s.units, X: c.In[0], Noise: c.Noise}
}

func (s *squashOp) Forward(c *graph.Call) { c.Device.Squash(s.operands(c), c.Out, c.LogProb) }

func (s *squashOp) Backward(c *graph.Call) {
	c.Device.SquashBackward(s.operands(c), c.DIn[0], c.DOut, c.DLogProb)
}
