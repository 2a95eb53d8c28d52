package layers

import (
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Pad2d surrounds images with Value.
type Pad2d struct {
	// Padding holds the rows at the top and at the bottom, then the columns on the left and on the right.
	Padding []int   `json:"padding"`
	Value   float64 `json:"value"`
}

// Kind implements rltools.Layer.
func (Pad2d) Kind() string { return "pad2d" }

func init() { graph.Register(Pad2d.lower) }

func (l Pad2d) lower(s *graph.Scope, in []graph.Value) graph.Value {
	w := images(s, s.One(in))
	if len(l.Padding) != 4 {
		s.Fail(rltools.ErrArgument, "padding: expected top, bottom, left and right, got %s", graph.Format(l.Padding))
	}
	for _, n := range l.Padding {
		s.Within("padding", n, 0)
	}
	s.Reaches("value", l.Value)
	top, left := l.Padding[0], l.Padding[2]
	height, width := top+w.Height+l.Padding[1], left+w.Width+l.Padding[3]
	line := width * w.Channels
	op := &padOp{
		images: w.Images, lines: w.Images * w.Height, value: l.Value,
		across: part{left * w.Channels, w.Width * w.Channels, line},
		down:   part{top * line, w.Height * line, height * line},
	}
	return s.Node(op, imageShape(in[0], height, width, w.Channels), in...)
}

// padOp widens each line into scratch, and then places each image's lines.
type padOp struct {
	images, lines int
	across, down  part
	value         float64
}

func (o *padOp) Needs(e graph.Extent, training bool) (needs graph.Needs) {
	needs.Scratch[0] = e.Rows() * o.images * o.down.size
	if training {
		needs.BackwardScratch = needs.Scratch
	}
	return needs
}

func (o *padOp) Forward(c *graph.Call) {
	c.Device.Fill(c.Scratch[0], o.value)
	o.across.write(c.Device, c.Rows()*o.lines, c.Scratch[0], c.In[0])
	c.Device.Fill(c.Out, o.value)
	o.down.write(c.Device, c.Rows()*o.images, c.Out, c.Scratch[0])
}

func (o *padOp) Backward(c *graph.Call) {
	o.down.read(c.Device, c.Rows()*o.images, c.BackwardScratch[0], c.DOut)
	o.across.read(c.Device, c.Rows()*o.lines, c.DIn[0], c.BackwardScratch[0])
}
