package compute

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
)

// scanOp runs a recurrent op on each row as a sequence. That op takes the step axis first.
type scanOp struct {
	inner                   Op
	steps, in, units, parts int
}

// The working buffers that follow the inner op's.
const (
	scanInput                = 4    // of Cache
	scanOutput, scanState    = 2, 3 // of Scratch; one for each part of the state
	scanDOutput, scanDInputs = 3, 4 // of BackwardScratch
)

func (o *scanOp) extent(e Extent) Extent {
	return Extent{Steps: o.steps, Batch: e.Rows()}
}

func (o *scanOp) Needs(e Extent, training bool) Needs {
	needs, rows := o.inner.Needs(o.extent(e), training), o.extent(e).Rows()
	needs.Cache[scanInput], needs.Scratch[scanOutput] = rows*o.in, rows*o.units
	for part := range o.parts {
		needs.Scratch[scanState+part] = e.Rows() * o.units
	}
	if training {
		needs.BackwardScratch[scanDOutput], needs.BackwardScratch[scanDInputs] = rows*o.units, rows*o.in
	}
	return needs
}

// Forward and Backward reuse their own Call for the inner op, to avoid allocating another.

func (o *scanOp) Forward(c *Call) {
	e, x, y := c.Extent, c.In[0], c.Out
	defer func() { c.Extent, c.In[0], c.Out = e, x, y }()
	c.Extent, c.In[0], c.Out, c.State = o.extent(e), c.Cache[scanInput], c.Scratch[scanOutput], c.Scratch[scanState:][:o.parts]
	swapLeading(c.Device, c.In[0], x, c.Batch, o.steps)
	for part, state := range c.State {
		c.Device.ResetRows(state, backend.Buffer{}, c.Parameters[graph.InitialState+part], backend.Buffer{})
	}
	o.inner.Forward(c)
	swapLeading(c.Device, y, c.Out, o.steps, c.Batch)
}

func (o *scanOp) Backward(c *Call) {
	e, x, dx, dy := c.Extent, c.In[0], c.DIn[0], c.DOut
	defer func() { c.Extent, c.In[0], c.DIn[0], c.DOut = e, x, dx, dy }()
	c.Extent, c.In[0], c.DOut = o.extent(e), c.Cache[scanInput], c.BackwardScratch[scanDOutput]
	c.DIn[0] = c.BackwardScratch[scanDInputs].Slice(0, dx.Len())
	swapLeading(c.Device, c.DOut, dy, c.Batch, o.steps)
	if o.inner.Backward(c); !dx.Empty() {
		swapLeading(c.Device, dx, c.DIn[0], o.steps, c.Batch)
	}
}

// swapLeading turns x [a, b, ...] into y [b, a, ...].
func swapLeading(device backend.Device, y, x backend.Buffer, a, b int) {
	type axes = [backend.MaxAxes]int
	device.Transpose(backend.Transpose{Rank: 3, Shape: axes{a, b, x.Len() / (a * b)}, Axes: axes{1, 0, 2}}, y, x)
}
