package layers

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Dense is y = Activation(x·Wᵀ + b) on the last axis, with "weights" [Units, in] and "biases" [Units].
type Dense struct {
	Units      int                `json:"units"`
	Activation rltools.Activation `json:"activation"`
	Init       Init               `json:"init"`
	// Gain multiplies the initial weights; 0 means 1.
	Gain float64 `json:"gain"`
}

// Kind implements rltools.Layer.
func (Dense) Kind() string { return "dense" }

func init() { graph.Register(Dense.lower) }

func (d Dense) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	s.Within("units", d.Units, 1)
	declareAffine(s, d.Init, d.Gain, d.Units, x.Features())
	op := &denseOp{positions: x.Positions(), in: x.Features(), out: d.Units, activation: d.Activation}
	return s.Node(op, graph.WithFeatures(x, d.Units), x)
}

type denseOp struct {
	positions, in, out int
	activation         rltools.Activation
}

func (d *denseOp) Needs(e graph.Extent, training bool) graph.Needs {
	return activationNeeds(d.activation, e.Rows()*d.positions*d.out, training)
}

func (d *denseOp) Forward(c *graph.Call) {
	c.Device.Affine(backend.Affine{
		Rows: c.Rows() * d.positions, In: d.in, Out: d.out, Activation: d.activation,
		X: c.In[0], Weights: c.Parameters[0], Biases: c.Parameters[1],
		Y: c.Out, Pre: c.Cache[preActivation],
	})
}

func (d *denseOp) Bind(c *graph.Call, device backend.Binder) []func() {
	if d.positions != 1 {
		return nil
	}
	op := backend.Affine{In: d.in, Out: d.out, Activation: d.activation, Weights: c.Parameters[0], Biases: c.Parameters[1]}
	return []func(){device.BindAffine(op, &c.Out, &c.In[0])}
}

func (d *denseOp) Backward(c *graph.Call) {
	c.Device.AffineBackward(backend.AffineBackward{
		Rows: c.Rows() * d.positions, In: d.in, Out: d.out, Activation: d.activation,
		X: c.In[0], Weights: c.Parameters[0],
		DY: c.DOut, Saved: savedForActivation(c), Scratch: c.BackwardScratch[preActivation],
		DX: c.DIn[0], DWeights: c.Gradients[0], DBiases: c.Gradients[1],
	})
}
