package layers

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// MaxPool2d takes the largest value in each window, ignoring padding. In a tie, the first gets the gradient.
type MaxPool2d struct {
	Kernel Pair `json:"kernel"`
	// Stride is the kernel if left out.
	Stride Pair `json:"stride"`
	// Padding is at most half the kernel.
	Padding Pair `json:"padding"`
}

// AvgPool2d takes the mean of each window, in which padding counts as zeros. Without a kernel it takes
// the mean of the whole image: [..., height, width, channels] gives [..., channels].
type AvgPool2d struct {
	Kernel Pair `json:"kernel"`
	// Stride is the kernel if left out.
	Stride Pair `json:"stride"`
	// Padding is at most half the kernel.
	Padding Pair `json:"padding"`
}

// Kind implements rltools.Layer.
func (MaxPool2d) Kind() string { return "max_pool2d" }

// Kind implements rltools.Layer.
func (AvgPool2d) Kind() string { return "avg_pool2d" }

func poolWindow(s *graph.Scope, x graph.Value, kernel, stride, padding Pair) (backend.Window, []int) {
	w := slide(s, x, kernel, stride, padding, kernel)
	if 2*padding.Height > kernel.Height || 2*padding.Width > kernel.Width {
		s.Fail(rltools.ErrShape, "padding %s exceeds half of kernel %s", graph.Format(w.Padding[:]), graph.Format(w.Kernel[:]))
	}
	return w, imageShape(x, w.OutHeight(), w.OutWidth(), w.Channels)
}

func (l MaxPool2d) lower(s *graph.Scope, in []graph.Value) graph.Value {
	w, shape := poolWindow(s, s.One(in), l.Kernel, l.Stride, l.Padding)
	return s.Node(graph.Pool{Window: w, Max: true}, shape, in...)
}

func (l AvgPool2d) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	if l == (AvgPool2d{}) {
		w := images(s, x)
		w.Kernel = [2]int{w.Height, w.Width}
		w.Stride = w.Kernel
		return s.Node(graph.Pool{Window: w}, imageShape(x, w.Channels), x)
	}
	w, shape := poolWindow(s, x, l.Kernel, l.Stride, l.Padding)
	return s.Node(graph.Pool{Window: w}, shape, x)
}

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
