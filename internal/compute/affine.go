package compute

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

type affineOp struct{ graph.Affine }

func (d *affineOp) Needs(e Extent, training bool) Needs {
	return activationNeeds(d.Activation, e.Rows()*d.Positions*d.Out, training)
}

func (d *affineOp) Forward(c *Call) {
	c.Device.Affine(backend.Affine{
		Rows: c.Rows() * d.Positions, In: d.In, Out: d.Out, Activation: d.Activation,
		X: c.In[0], Weights: c.Parameters[0], Biases: c.Parameters[1],
		Y: c.Out, Pre: c.Cache[preActivation],
	})
}

func (d *affineOp) Bind(c *Call, device backend.Binder) []func() {
	if d.Positions != 1 {
		return nil
	}
	op := backend.Affine{In: d.In, Out: d.Out, Activation: d.Activation, Weights: c.Parameters[0], Biases: c.Parameters[1]}
	return []func(){device.BindAffine(op, &c.Out, &c.In[0])}
}

func (d *affineOp) Backward(c *Call) {
	activation := d.Activation
	if c.DOutThroughReLU {
		activation = rltools.Identity
	}
	c.Device.AffineBackward(backend.AffineBackward{
		Rows: c.Rows() * d.Positions, In: d.In, Out: d.Out, Activation: activation, ThroughReLU: c.DInThroughReLU,
		X: c.In[0], Weights: c.Parameters[0],
		DY: c.DOut, Saved: savedForActivation(c), Scratch: c.BackwardScratch[preActivation],
		DX: c.DIn[0], DWeights: c.Gradients[0], DBiases: c.Gradients[1],
	})
}

func (d *affineOp) Deferred() int           { return 2 }
func (d *affineOp) WeightGradients(c *Call) { d.Backward(c) }
