package layers

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Normalization is γ(u - μ)/√(v + 1e-5) + β after a convolution, with "gamma" and "beta" [channels].
// The zero value is none.
type Normalization string

const (
	// NormalizationBatch takes μ and v for each channel. Forward takes them from the batch and moves
	// "running_mean" and the unbiased "running_var" a tenth of the way there. Evaluation, and Forward
	// in evaluation mode, use the running ones.
	NormalizationBatch Normalization = "batch"
	// NormalizationLayer takes μ and v for each image, over all its positions and channels.
	NormalizationLayer Normalization = "layer"
)

// Conv2d is a cross-correlation with zero padding, then bias, normalisation and activation, with
// "weights" [Channels, kernel height, kernel width, in] and "biases" [Channels]. Along each axis, n
// inputs give ⌊(n + 2·padding - kernel)/stride⌋ + 1 outputs.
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
}

// Kind implements rltools.Layer.
func (Conv2d) Kind() string { return "conv2d" }

func init() { graph.Register(Conv2d.lower) }

func (l Conv2d) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	s.Within("channels", l.Channels, 1)
	op := convOp{slide(s, x, l.Kernel, l.Stride, l.Padding, Square(1)), l.Channels, l.Activation}
	shape := imageShape(x, op.window.OutHeight(), op.window.OutWidth(), l.Channels)
	declareAffine(s, l.Init, l.Gain, l.Channels, l.Kernel.Height, l.Kernel.Width, x.Features())
	switch l.Normalization {
	case "":
		return s.Node(&op, shape, x)
	case NormalizationBatch:
		declareBatchNorm(s, l.Channels)
	case NormalizationLayer:
		declareScaling(s, l.Channels)
	default:
		s.Fail(rltools.ErrArgument, "unknown normalization %q; expected none, %s or %s", l.Normalization, NormalizationBatch, NormalizationLayer)
	}
	bare := convOp{op.window, op.out, rltools.Identity}
	return s.Node(&normalizedConvOp{bare, l.Activation, l.Normalization == NormalizationBatch}, shape, x)
}

type convOp struct {
	window     backend.Window
	out        int
	activation rltools.Activation
}

func (o *convOp) Needs(e graph.Extent, training bool) graph.Needs {
	return activationNeeds(o.activation, e.Rows()*cells(o.window)*o.out, training)
}

func (o *convOp) Forward(c *graph.Call) {
	if op := o.operation(c, c.Out, c.Cache[preActivation]); !convolvePacked(c, &op, &backend.Normalize{}) {
		c.Device.Conv(op)
	}
}

// convolvePacked computes op with n folded in, if the model and the device keep packed weights.
func convolvePacked(c *graph.Call, op *backend.Conv, n *backend.Normalize) bool {
	device, ok := c.Device.(backend.PackedConvolutions)
	if !ok || c.Derived == nil {
		return false
	}
	packed, fresh := c.Derived.Fresh()
	if !fresh {
		packed = c.Derived.Refresh(c.Device, device.PackedSize(op.Window, op.Out), func(b backend.Buffer) error { return device.Pack(b, *op, *n) })
	}
	if !packed.Empty() {
		device.PackedConv(*op, packed)
	}
	return !packed.Empty()
}

func (o *convOp) operation(c *graph.Call, y, pre backend.Buffer) backend.Conv {
	return backend.Conv{
		Window: overRows(o.window, c.Extent), Out: o.out, Activation: o.activation,
		X: c.In[0], Weights: c.Parameters[0], Biases: c.Parameters[1], Y: y, Pre: pre,
	}
}

func (o *convOp) Backward(c *graph.Call) { o.backward(c, c.DOut, c.BackwardScratch[preActivation]) }

func (o *convOp) backward(c *graph.Call, dy, scratch backend.Buffer) {
	c.Device.ConvBackward(backend.ConvBackward{
		Window: overRows(o.window, c.Extent), Out: o.out, Activation: o.activation,
		X: c.In[0], Weights: c.Parameters[0], DY: dy, Saved: savedForActivation(c), Scratch: scratch,
		DX: c.DIn[0], DWeights: c.Gradients[0], DBiases: c.Gradients[1],
	})
}

type normalizedConvOp struct {
	conv       convOp
	activation rltools.Activation
	batch      bool
}

// The parameters of a normalizedConvOp after the convolution's two, and its caches after preActivation.
const (
	convGamma, convBeta               = 2, 3
	convolved, convMean, convVariance = 1, 2, 3
)

func (o *normalizedConvOp) NeedsTwoRows() bool { return o.batch && cells(o.conv.window) == 1 }

func (o *normalizedConvOp) Needs(e graph.Extent, training bool) graph.Needs {
	size, statistics := e.Rows()*cells(o.conv.window)*o.conv.out, e.Rows()*o.conv.window.Images
	if o.batch {
		statistics = o.conv.out
	}
	needs := activationNeeds(o.activation, size, training)
	needs.Cache[convMean], needs.Cache[convVariance] = statistics, statistics
	if training {
		needs.Cache[convolved], needs.BackwardScratch[0] = size, size
	}
	return needs
}

func (o *normalizedConvOp) normalization(c *graph.Call) backend.Normalize {
	w := overRows(o.conv.window, c.Extent)
	n := backend.Normalize{
		Samples: w.Images, Positions: w.OutHeight() * w.OutWidth(), Channels: o.conv.out,
		Statistics: backend.PerSample, Activation: o.activation, Epsilon: backend.DefaultEpsilon,
		X: c.Cache[convolved], Gamma: c.Parameters[convGamma], Beta: c.Parameters[convBeta],
		Mean: c.Cache[convMean], Variance: c.Cache[convVariance],
	}
	if !c.Training {
		n.X = c.Out
	}
	if o.batch {
		useBatchStatistics(c, &n)
	}
	return n
}

func (o *normalizedConvOp) Forward(c *graph.Call) {
	n := o.normalization(c)
	op := o.conv.operation(c, n.X, backend.Buffer{})
	folded := op
	if folded.Activation = o.activation; n.Statistics == backend.Given && convolvePacked(c, &folded, &n) {
		return
	}
	c.Device.Conv(op)
	normalize(c, n, c.Cache[preActivation])
}

func (o *normalizedConvOp) Backward(c *graph.Call) {
	dConvolved := c.BackwardScratch[0]
	c.Device.NormalizeBackward(backend.NormalizeBackward{
		Normalize: o.normalization(c), DY: c.DOut, Saved: savedForActivation(c),
		DX: dConvolved, DGamma: c.Gradients[convGamma], DBeta: c.Gradients[convBeta],
	})
	o.conv.backward(c, dConvolved, backend.Buffer{})
}
