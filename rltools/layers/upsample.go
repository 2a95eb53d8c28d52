package layers

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Upsample2d resizes images bilinearly, to Size or by the whole factors Scale; give one of them.
// Along each axis, output o reads the input at (o + ½)·in/out - ½, clamped to the image.
type Upsample2d struct {
	Size  Pair `json:"size"`
	Scale Pair `json:"scale"`
}

// Kind implements rltools.Layer.
func (Upsample2d) Kind() string { return "upsample2d" }

func (l Upsample2d) lower(s *graph.Scope, in []graph.Value) graph.Value {
	w, size := images(s, s.One(in)), l.Size.axes()
	if (l.Size == Pair{}) == (l.Scale == Pair{}) {
		s.Fail(rltools.ErrArgument, "expected either size or scale")
	}
	for axis, n := range []int{w.Height, w.Width} {
		if l.Size == (Pair{}) {
			s.Within("scale", l.Scale.axes()[axis], 1)
			size[axis] = n * l.Scale.axes()[axis]
		}
		s.Within("size", size[axis], 1)
	}
	op := graph.Resize{Resize: backend.Resize{
		Images: w.Images, Height: w.Height, Width: w.Width, Channels: w.Channels, OutHeight: size[0], OutWidth: size[1],
	}}
	return s.Node(op, imageShape(in[0], size[0], size[1], w.Channels), in...)
}
