package layers

import (
	"slices"

	"hyperdrone/internal/backend"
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

func init() { graph.Register(DynamicConv2d.lower) }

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
	op := &dynamicConvOp{w, kernels[0], len(kernels) == 3, l.Activation}
	return s.Node(op, []int{w.OutHeight(), w.OutWidth(), op.out}, in...)
}

type dynamicConvOp struct {
	window     backend.Window
	out        int
	depthwise  bool
	activation rltools.Activation
}

func (o *dynamicConvOp) Needs(e graph.Extent, training bool) graph.Needs {
	return activationNeeds(o.activation, e.Rows()*cells(o.window)*o.out, training)
}

func (o *dynamicConvOp) operands(c *graph.Call) backend.DynamicConv {
	return backend.DynamicConv{
		Window: overRows(o.window, c.Extent), Out: o.out, Depthwise: o.depthwise, X: c.In[0], Kernels: c.In[1],
	}
}

func (o *dynamicConvOp) Repeatable() bool { return o.activation == rltools.Identity }

func (o *dynamicConvOp) Forward(c *graph.Call) {
	sums := savedForActivation(c)
	c.Device.DynamicConv(o.operands(c), sums)
	if o.activation != rltools.Identity {
		c.Device.Activate(o.activation, c.Out, sums)
	}
}

func (o *dynamicConvOp) Backward(c *graph.Call) {
	dSums := c.DOut
	if o.activation != rltools.Identity {
		dSums = c.BackwardScratch[preActivation]
		c.Device.ActivateBackward(o.activation, dSums, c.DOut, savedForActivation(c))
	}
	c.Device.DynamicConvBackward(o.operands(c), c.DIn[0], c.DIn[1], dSums)
}
