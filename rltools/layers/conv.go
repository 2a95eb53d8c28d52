package layers

import (
	"cmp"
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Normalization is γ(u - μ)/√(v + 1e-5) + β after a convolution, with "gamma" and "beta" [channels].
// The zero value is none.
type Normalization string

const (
	// NormalizationBatch takes μ and v for each channel. Forward computes them from the batch, and
	// updates "running_mean" and the unbiased "running_var" with a momentum of 0.1. Evaluation, and
	// Forward in evaluation mode, use the running statistics.
	NormalizationBatch Normalization = "batch"
	// NormalizationLayer takes μ and v for each image, over all its positions and channels.
	NormalizationLayer Normalization = "layer"
)

// Conv2d is a cross-correlation with zero padding, then bias, normalisation and activation, with
// "weights" [Channels, kernel height, kernel width, in/Groups] and "biases" [Channels]. Along each axis, n
// inputs give ⌊(n + 2·padding - dilation·(kernel - 1) - 1)/stride⌋ + 1 outputs.
type Conv2d struct {
	Channels int  `json:"channels"`
	Kernel   Pair `json:"kernel"`
	// Stride is 1 if left out.
	Stride        Pair               `json:"stride"`
	Padding       Pair               `json:"padding"`
	Activation    rltools.Activation `json:"activation"`
	Normalization Normalization      `json:"normalization"`
	Init          Init               `json:"init"`
	// Gain multiplies the initial weights; 0 means 1.
	Gain float64 `json:"gain"`
	// Groups splits the input and output channels into that many equal groups, and an output reads only the
	// inputs of its own group. With a group for each input channel, the convolution is depthwise. It is 1
	// if left out.
	Groups int `json:"groups,omitzero" default:"1"`
	// Dilation is the spacing, in the image, between the kernel's elements. It is 1 if left out.
	Dilation Pair `json:"dilation,omitzero" default:"[1,1]"`
}

// Kind implements rltools.Layer.
func (Conv2d) Kind() string { return "conv2d" }

func (l Conv2d) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	s.Within("channels", l.Channels, 1)
	w := slideDilated(s, x, l.Kernel, l.Stride, l.Padding, l.Dilation, Square(1))
	w.Groups = cmp.Or(l.Groups, 1)
	s.Within("groups", w.Groups, 1)
	if w.Channels%w.Groups != 0 || l.Channels%w.Groups != 0 {
		s.Fail(rltools.ErrShape, "groups=%d must divide both the %d input channels and the %d output channels", w.Groups, w.Channels, l.Channels)
	}
	op, shape := graph.Conv{Window: w, Out: l.Channels, Activation: l.Activation}, imageShape(x, w.OutHeight(), w.OutWidth(), l.Channels)
	declareAffine(s, l.Init, l.Gain, l.Channels, l.Kernel.Height, l.Kernel.Width, w.GroupChannels())
	switch l.Normalization {
	case "":
	case NormalizationBatch:
		op.Norm, op.Epsilon = graph.BatchNorm, backend.DefaultEpsilon
		declareBatchNorm(s, l.Channels)
	case NormalizationLayer:
		op.Norm, op.Epsilon = graph.LayerNorm, backend.DefaultEpsilon
		declareScaling(s, l.Channels)
	default:
		s.Fail(rltools.ErrArgument, "unknown normalization %q; expected none, %s or %s", l.Normalization, NormalizationBatch, NormalizationLayer)
	}
	return s.Node(op, shape, x)
}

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
