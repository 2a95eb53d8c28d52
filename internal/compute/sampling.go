package compute

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
)

type squashOp struct {
	noMemory
	graph.Squash
}

func (s *squashOp) operands(c *Call) backend.Squash {
	return backend.Squash{Rows: c.Rows() * s.Positions, Units: s.Units, X: c.In[0], Noise: c.Noise}
}

func (s *squashOp) Forward(c *Call) { c.Device.Squash(s.operands(c), c.Out, c.LogProb) }

func (s *squashOp) Backward(c *Call) {
	c.Device.SquashBackward(s.operands(c), c.DIn[0], c.DOut, c.DLogProb)
}

type perturbOp struct {
	width int
	std   float64
}

func (o *perturbOp) Needs(e Extent, _ bool) Needs {
	return Needs{Cache: Sizes{e.Rows() * o.width}, Scratch: Sizes{1, 1}}
}

// unclamped returns the buffer that holds x + std·ε.
func (o *perturbOp) unclamped(c *Call) backend.Buffer {
	if c.Noise.Empty() {
		return c.In[0]
	}
	return c.Cache[0]
}

func (o *perturbOp) Forward(c *Call) {
	if !c.Noise.Empty() {
		c.Device.Copy(c.Cache[0], c.Noise)
		c.Device.Blend(c.Cache[0], 1, c.In[0], o.std)
	}
	low, high := c.Scratch[0], c.Scratch[1]
	c.Device.Fill(low, -1)
	c.Device.Fill(high, 1)
	c.Device.Clip(c.Out, o.unclamped(c), low, high)
}

func (o *perturbOp) Backward(c *Call) {
	c.Device.ClipBackward(c.DIn[0], c.DOut, o.unclamped(c), c.Out)
}
