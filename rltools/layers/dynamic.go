package layers

import (
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// DynamicConv2d is a convolution without parameters or bias. Its inputs are an image [height, width, C]
// and the kernels for that image: [C, kh, kw] filters each channel alone, and [O, C, kh, kw] gives
// O channels that each see all C.
type DynamicConv2d struct {
	Kernel Pair `json:"kernel"`
	// Stride is 1 if left out.
	Stride     Pair               `json:"stride"`
	Padding    Pair               `json:"padding"`
	Activation rltools.Activation `json:"activation"`
}

// Kind implements rltools.Layer.
func (DynamicConv2d) Kind() string { return "dynamic_conv2d" }

func (l DynamicConv2d) lower(s *graph.Scope, in []graph.Value) graph.Value {
	if len(in) != 2 {
		s.Fail(rltools.ErrShape, "expected 2 inputs, the image and its kernels, got %d", len(in))
	}
	x, kernels := in[0], in[1].Shape
	if len(x.Shape) != 3 {
		s.Fail(rltools.ErrShape, "expected an image [height, width, channels], got %s", graph.Format(x.Shape))
	}
	w := slide(s, x, l.Kernel, l.Stride, l.Padding, Square(1))
	depthwise := []int{w.Channels, l.Kernel.Height, l.Kernel.Width}
	if !slices.Equal(kernels, depthwise) && !slices.Equal(kernels[1:], depthwise) {
		s.Fail(rltools.ErrShape, "expected kernels %s or %s, got %s",
			graph.Format(depthwise), graph.Format(depthwise, "out"), graph.Format(kernels))
	}
	op := graph.DynamicConv{Window: w, Out: kernels[0], Depthwise: len(kernels) == 3, Activation: l.Activation}
	return s.Node(op, []int{w.OutHeight(), w.OutWidth(), op.Out}, in...)
}
