package compute

import (
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

type activationOp struct {
	noMemory
	graph.Activate
}

func (o *activationOp) Forward(c *Call) { c.Device.Activate(o.Function, c.Out, c.In[0]) }

func (o *activationOp) Backward(c *Call) {
	saved := c.Out
	if backend.NeedsInput(o.Function) {
		saved = c.In[0]
	}
	c.Device.ActivateBackward(o.Function, c.DIn[0], c.DOut, saved)
}

type addOp struct {
	width      int
	activation rltools.Activation
}

func (o *addOp) Needs(e Extent, training bool) Needs {
	return Needs{Cache: activationNeeds(o.activation, e.Rows()*o.width, training).Cache}
}

func (o *addOp) Forward(c *Call) {
	c.Device.Add(o.activation, c.Out, c.Cache[preActivation], c.In[0], c.In[1])
}

func (o *addOp) Backward(c *Call) {
	for _, d := range slices.Backward(c.DIn) { // The first may be DOut.
		if !d.Empty() && (d != c.DOut || o.activation != rltools.Identity) {
			c.Device.ActivateBackward(o.activation, d, c.DOut, savedForActivation(c))
		}
	}
}

type multiplyOp struct{ noMemory }

func (multiplyOp) Forward(c *Call) { c.Device.Multiply(c.Out, c.In[0], c.In[1], 1) }

func (multiplyOp) Backward(c *Call) {
	for i, d := range c.DIn {
		if !d.Empty() {
			c.Device.Multiply(d, c.DOut, c.In[1-i], 1)
		}
	}
}

type divideOp struct{ noMemory }

func (divideOp) Forward(c *Call) { c.Device.Divide(c.Out, c.In[0], c.In[1]) }

func (divideOp) Backward(c *Call) {
	if da := c.DIn[0]; !da.Empty() {
		c.Device.Divide(da, c.DOut, c.In[1])
	}
	if db := c.DIn[1]; !db.Empty() {
		c.Device.Divide(db, c.Out, c.In[1]) // a/b², without b², which may overflow or vanish
		c.Device.Multiply(db, db, c.DOut, -1)
	}
}

type clipOp struct {
	noMemory
	graph.Clip
}

func (o *clipOp) Forward(c *Call) {
	var low, high backend.Buffer
	if o.Low {
		low = c.Parameters[0]
	}
	if o.High {
		high = c.Parameters[len(c.Parameters)-1]
	}
	c.Device.Clip(c.Out, c.In[0], low, high)
}

func (o *clipOp) Backward(c *Call) { c.Device.ClipBackward(c.DIn[0], c.DOut, c.In[0], c.Out) }

type scaleShiftOp struct{ noMemory }

func (scaleShiftOp) Forward(c *Call) {
	c.Device.ScaleShift(c.Out, c.In[0], c.Parameters[0], c.Parameters[1])
}

func (scaleShiftOp) Backward(c *Call) {
	c.Device.ScaleShift(c.DIn[0], c.DOut, c.Parameters[0], backend.Buffer{})
}
