package compute

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

type dynamicConvOp struct{ graph.DynamicConv }

func (o *dynamicConvOp) Needs(e Extent, training bool) Needs {
	return activationNeeds(o.Activation, e.Rows()*cells(o.Window)*o.Out, training)
}

func (o *dynamicConvOp) operands(c *Call) backend.DynamicConv {
	return backend.DynamicConv{
		Window: overRows(o.Window, c.Extent), Out: o.Out, Depthwise: o.Depthwise, X: c.In[0], Kernels: c.In[1],
	}
}

func (o *dynamicConvOp) Repeatable() bool { return o.Activation == rltools.Identity }

func (o *dynamicConvOp) Forward(c *Call) {
	sums := savedForActivation(c)
	c.Device.DynamicConv(o.operands(c), sums)
	if o.Activation != rltools.Identity {
		c.Device.Activate(o.Activation, c.Out, sums)
	}
}

func (o *dynamicConvOp) Backward(c *Call) {
	dSums := c.DOut
	if o.Activation != rltools.Identity {
		dSums = c.BackwardScratch[preActivation]
		c.Device.ActivateBackward(o.Activation, dSums, c.DOut, savedForActivation(c))
	}
	c.Device.DynamicConvBackward(o.operands(c), c.DIn[0], c.DIn[1], dSums)
}
