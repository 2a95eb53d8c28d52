package layers

import (
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// images returns a window on each image of one row of x, without a kernel yet.
func images(s *graph.Scope, x graph.Value) backend.Window {
	lead := len(x.Shape) - 3
	if lead < 0 {
		s.Fail(rltools.ErrShape, "expected images [height, width, channels], got %s", graph.Format(x.Shape))
	}
	return backend.Window{
		Images: graph.Count(x.Shape[:lead]), Height: x.Shape[lead], Width: x.Shape[lead+1], Channels: x.Shape[lead+2],
	}
}

// slide checks a geometry against x. A zero stride means usualStride.
func slide(s *graph.Scope, x graph.Value, kernel, stride, padding, usualStride Pair) backend.Window {
	if stride == (Pair{}) {
		stride = usualStride
	}
	w := images(s, x)
	w.Kernel, w.Stride, w.Padding = kernel.axes(), stride.axes(), padding.axes()
	for axis, size := range []int{w.Height, w.Width} {
		s.Within("kernel", w.Kernel[axis], 1)
		s.Within("stride", w.Stride[axis], 1)
		s.Within("padding", w.Padding[axis], 0)
		if size+2*w.Padding[axis] < w.Kernel[axis] {
			s.Fail(rltools.ErrShape, "kernel %s does not fit an image of %s with padding %s",
				graph.Format(w.Kernel[:]), graph.Format([]int{w.Height, w.Width}), graph.Format(w.Padding[:]))
		}
	}
	return w
}

// imageShape returns x's shape with its images replaced by the given axes.
func imageShape(x graph.Value, axes ...int) []int {
	return slices.Concat(x.Shape[:len(x.Shape)-3], axes)
}
