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

func (l Pad2d) lower(s *graph.Scope, in []graph.Value) graph.Value {
	w := images(s, s.One(in))
	if len(l.Padding) != 4 {
		s.Fail(rltools.ErrArgument, "padding: expected top, bottom, left and right, got %s", graph.Format(l.Padding))
	}
	for _, n := range l.Padding {
		s.Within("padding", n, 0)
	}
	s.Reaches("value", l.Value)

	op := graph.Pad{
		Images: w.Images, Height: w.Height, Width: w.Width, Channels: w.Channels,
		Top: l.Padding[0], Bottom: l.Padding[1], Left: l.Padding[2], Right: l.Padding[3], Value: l.Value,
	}
	return s.Node(op, imageShape(in[0], op.Top+w.Height+op.Bottom, op.Left+w.Width+op.Right, w.Channels), in...)
}
