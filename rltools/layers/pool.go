package layers

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// MaxPool2d takes the largest cell of each window. Padding never wins, and the first of equal cells
// gets the gradient.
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
