package compute

import (
	"fmt"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
)

type softmaxOp struct {
	noMemory
	graph.Softmax
	features int
}

func (o *softmaxOp) Forward(c *Call) { c.Device.Softmax(c.Out, c.In[0], o.features, o.CausalRows) }

func (o *softmaxOp) Backward(c *Call) {
	c.Device.SoftmaxBackward(c.DIn[0], c.DOut, c.Out, o.features)
}

type argMaxOp struct {
	noMemory
	features int
}

func (o *argMaxOp) Forward(c *Call)  { c.Device.ArgMax(c.Out, c.In[0], o.features) }
func (o *argMaxOp) Backward(c *Call) { c.Device.Fill(c.DIn[0], 0) }

type gatherOp struct {
	noMemory
	graph.Gather
}

func (o *gatherOp) Validate(c *Call) error {
	if index, found := c.Device.FindBadIndex(c.In[0], o.Classes); found {
		return fmt.Errorf("expected whole indices from 0 to %d, got %v", o.Classes-1, index)
	}
	return nil
}

func (o *gatherOp) Forward(c *Call) { c.Device.Gather(c.Out, c.Parameters[0], c.In[0]) }

func (o *gatherOp) Backward(c *Call) {
	if !c.DIn[0].Empty() {
		c.Device.Fill(c.DIn[0], 0)
	}
	if !c.Gradients[0].Empty() {
		c.Device.GatherBackward(c.Gradients[0], c.DOut, c.In[0])
	}
}

type constantOp struct{ noMemory }

func (constantOp) Forward(c *Call) {
	c.Device.ResetRows(c.Out, backend.Buffer{}, c.Parameters[0], backend.Buffer{})
}

func (constantOp) Backward(c *Call) {
	if !c.DIn[0].Empty() {
		c.Device.Fill(c.DIn[0], 0)
	}
	c.Device.AffineBackward(backend.AffineBackward{
		Rows: c.Rows(), In: 1, Out: c.Parameters[0].Len(), DY: c.DOut, DBiases: c.Gradients[0],
	})
}
