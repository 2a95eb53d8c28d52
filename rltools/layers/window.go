package layers

import (
	"cmp"
	"encoding/json"
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Pair is a vertical and a horizontal size. Images are [..., height, width, channels].
type Pair struct{ Height, Width int }

// Square returns Pair{n, n}.
func Square(n int) Pair { return Pair{n, n} }

func (p Pair) axes() [2]int { return [2]int{p.Height, p.Width} }

// MarshalJSON writes [Height, Width], as files hold it.
func (p Pair) MarshalJSON() ([]byte, error) { return json.Marshal(p.axes()) }

// UnmarshalJSON implements json.Unmarshaler.
func (p *Pair) UnmarshalJSON(text []byte) error {
	var axes [2]int
	err := json.Unmarshal(text, &axes)
	*p = Pair{axes[0], axes[1]}
	return err
}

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

// slide checks a window's geometry against x. A zero stride means usualStride.
func slide(s *graph.Scope, x graph.Value, kernel, stride, padding, usualStride Pair) backend.Window {
	return slideDilated(s, x, kernel, stride, padding, Square(1), usualStride)
}

// slideDilated is slide with a dilation, where zero means 1.
func slideDilated(s *graph.Scope, x graph.Value, kernel, stride, padding, dilation, usualStride Pair) backend.Window {
	w := images(s, x)
	w.Kernel, w.Stride, w.Padding = kernel.axes(), cmp.Or(stride, usualStride).axes(), padding.axes()
	w.Dilation = cmp.Or(dilation, Square(1)).axes()
	for i := range 2 {
		s.Within("kernel", w.Kernel[i], 1)
		s.Within("stride", w.Stride[i], 1)
		s.Within("padding", w.Padding[i], 0)
		s.Within("dilation", w.Dilation[i], 1)
		if axis := w.Axis(i); axis.Padded() < axis.Span() {
			what := graph.Format(w.Kernel[:])
			if w.Dilated() {
				what += " with dilation " + graph.Format(w.Dilation[:])
			}
			s.Fail(rltools.ErrShape, "kernel %s does not fit an image of %s with padding %s",
				what, graph.Format([]int{w.Height, w.Width}), graph.Format(w.Padding[:]))
		}
	}
	return w
}

// imageShape returns x's shape with its images replaced by the given axes.
func imageShape(x graph.Value, axes ...int) []int {
	return slices.Concat(x.Shape[:len(x.Shape)-3], axes)
}
