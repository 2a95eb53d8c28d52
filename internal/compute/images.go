package compute

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
)

// padOp pads each image row into scratch, and then copies those rows into the padded images.
type padOp struct {
	images, lines int
	across, down  part
	value         float64
}

func newPad(p graph.Pad) *padOp {
	line := (p.Left + p.Width + p.Right) * p.Channels
	return &padOp{
		images: p.Images, lines: p.Images * p.Height, value: p.Value,
		across: part{p.Left * p.Channels, p.Width * p.Channels, line},
		down:   part{p.Top * line, p.Height * line, (p.Top + p.Height + p.Bottom) * line},
	}
}

func (o *padOp) Needs(e Extent, training bool) (needs Needs) {
	needs.Scratch[0] = e.Rows() * o.images * o.down.size
	if training {
		needs.BackwardScratch = needs.Scratch
	}
	return needs
}

func (o *padOp) Forward(c *Call) {
	c.Device.Fill(c.Scratch[0], o.value)
	o.across.write(c.Device, c.Rows()*o.lines, c.Scratch[0], c.In[0])
	c.Device.Fill(c.Out, o.value)
	o.down.write(c.Device, c.Rows()*o.images, c.Out, c.Scratch[0])
}

func (o *padOp) Backward(c *Call) {
	o.down.read(c.Device, c.Rows()*o.images, c.BackwardScratch[0], c.DOut)
	o.across.read(c.Device, c.Rows()*o.lines, c.DIn[0], c.BackwardScratch[0])
}

type maxPoolOp struct {
	noMemory
	window backend.Window
}

func (o *maxPoolOp) Forward(c *Call) {
	c.Device.MaxPool(overRows(o.window, c.Extent), c.Out, c.In[0])
}

func (o *maxPoolOp) Backward(c *Call) {
	c.Device.MaxPoolBackward(overRows(o.window, c.Extent), c.DIn[0], c.DOut, c.In[0], c.Out)
}

type avgPoolOp struct {
	noMemory
	window backend.Window
}

func (o *avgPoolOp) Forward(c *Call) {
	c.Device.AvgPool(overRows(o.window, c.Extent), c.Out, c.In[0])
}

func (o *avgPoolOp) Backward(c *Call) {
	c.Device.AvgPoolBackward(overRows(o.window, c.Extent), c.DIn[0], c.DOut)
}

type resizeOp struct {
	noMemory
	row backend.Resize
}

func (o *resizeOp) resize(c *Call) backend.Resize {
	all := o.row
	all.Images *= c.Rows()
	return all
}

func (o *resizeOp) Forward(c *Call)  { c.Device.Resize(o.resize(c), c.Out, c.In[0]) }
func (o *resizeOp) Backward(c *Call) { c.Device.ResizeBackward(o.resize(c), c.DIn[0], c.DOut) }

// overRows extends a window on one row's images to all rows.
func overRows(w backend.Window, e Extent) backend.Window {
	w.Images *= e.Rows()
	return w
}

// cells returns the number of a window's outputs in one channel.
func cells(w backend.Window) int { return w.Images * w.OutHeight() * w.OutWidth() }
