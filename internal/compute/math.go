package compute

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
)

type mathOp struct {
	noMemory
	graph.Math
}

func (o *mathOp) Forward(c *Call)  { c.Device.Math(o.Function, c.Out, c.In[0]) }
func (o *mathOp) Backward(c *Call) { c.Device.MathBackward(o.Function, c.DIn[0], c.DOut, c.In[0]) }

type subtractOp struct{ noMemory }

func (subtractOp) Forward(c *Call) {
	c.Device.Copy(c.Out, c.In[0])
	c.Device.Blend(c.Out, -1, c.In[1], 1)
}

func (subtractOp) Backward(c *Call) {
	if da := c.DIn[0]; !da.Empty() {
		c.Device.Copy(da, c.DOut)
	}
	if db := c.DIn[1]; !db.Empty() {
		c.Device.Math(backend.Negate, db, c.DOut)
	}
}

type atan2Op struct{ noMemory }

func (atan2Op) Forward(c *Call) { c.Device.Atan2(c.Out, c.In[0], c.In[1]) }

func (atan2Op) Backward(c *Call) {
	c.Device.Atan2Backward(c.DIn[0], c.DIn[1], c.DOut, c.In[0], c.In[1])
}

// reduceOp keeps its result before the floor in Cache[0].
type reduceOp struct {
	graph.Reduce
	positions int
}

func (o *reduceOp) Needs(e Extent, training bool) (needs Needs) {
	if o.Floor > 0 {
		needs.Cache[0], needs.Scratch[0] = e.Rows()*o.positions, 1
		if training {
			needs.BackwardScratch = needs.Cache
		}
	}
	return needs
}

func (o *reduceOp) Forward(c *Call) {
	if o.Floor == 0 {
		c.Device.Reduce(o.Reduction, c.Out, c.In[0])
		return
	}
	c.Device.Reduce(o.Reduction, c.Cache[0], c.In[0])
	c.Device.Fill(c.Scratch[0], o.Floor)
	c.Device.Clip(c.Out, c.Cache[0], c.Scratch[0], backend.Buffer{})
}

func (o *reduceOp) Backward(c *Call) {
	y, dy := c.Out, c.DOut
	if o.Floor > 0 {
		y, dy = c.Cache[0], c.BackwardScratch[0]
		c.Device.ClipBackward(dy, c.DOut, y, c.Out)
	}
	c.Device.ReduceBackward(o.Reduction, c.DIn[0], dy, c.In[0], y)
}

// broadcastOp is a sum with its forward and backward passes exchanged.
type broadcastOp struct{ noMemory }

func (broadcastOp) Forward(c *Call) {
	c.Device.ReduceBackward(backend.Sum, c.Out, c.In[0], backend.Buffer{}, backend.Buffer{})
}

func (broadcastOp) Backward(c *Call) { c.Device.Reduce(backend.Sum, c.DIn[0], c.DOut) }
