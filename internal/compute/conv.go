package compute

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

func newConv(op graph.Conv) Op {
	if op.Norm == graph.NoNorm {
		return &convOp{op}
	}
	bare := convOp{op}
	bare.Activation = rltools.Identity
	normalized := normalizedConvOp{bare, op.Activation, op.Norm == graph.BatchNorm}
	if normalized.batch {
		return &batchNormConvOp{normalized}
	}
	return &normalized
}

type convOp struct{ graph.Conv }

func (o *convOp) Needs(e Extent, training bool) Needs {
	return activationNeeds(o.Activation, e.Rows()*cells(o.Window)*o.Out, training)
}

func (o *convOp) Forward(c *Call) {
	if op := o.operation(c, c.Out, c.Cache[preActivation]); !convolvePacked(c, &op, &backend.Normalize{}) {
		c.Device.Conv(op)
	}
}

// convolvePacked computes op with n folded in, if the model and the device keep packed weights.
func convolvePacked(c *Call, op *backend.Conv, n *backend.Normalize) bool {
	device := c.Packer
	if device == nil || c.Derived == nil {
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

func (o *convOp) operation(c *Call, y, pre backend.Buffer) backend.Conv {
	return backend.Conv{
		Window: overRows(o.Window, c.Extent), Out: o.Out, Activation: o.Activation,
		X: c.In[0], Weights: c.Parameters[0], Biases: c.Parameters[1], Y: y, Pre: pre,
	}
}

func (o *convOp) Backward(c *Call) { o.backward(c, c.DOut, c.BackwardScratch[preActivation]) }

func (o *convOp) backward(c *Call, dy, scratch backend.Buffer) {
	c.Device.ConvBackward(backend.ConvBackward{
		Window: overRows(o.Window, c.Extent), Out: o.Out, Activation: o.Activation,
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

type batchNormConvOp struct{ normalizedConvOp }

func (o *batchNormConvOp) NeedsTwoRows() bool { return cells(o.conv.Window) == 1 }

func (o *normalizedConvOp) Needs(e Extent, training bool) Needs {
	size, statistics := e.Rows()*cells(o.conv.Window)*o.conv.Out, e.Rows()*o.conv.Window.Images
	if o.batch {
		statistics = o.conv.Out
	}
	needs := activationNeeds(o.activation, size, training)
	needs.Cache[convMean], needs.Cache[convVariance] = statistics, statistics
	if training {
		needs.Cache[convolved], needs.BackwardScratch[0] = size, size
	}
	return needs
}

func (o *normalizedConvOp) normalization(c *Call) backend.Normalize {
	w := overRows(o.conv.Window, c.Extent)
	n := backend.Normalize{
		Samples: w.Images, Positions: w.OutHeight() * w.OutWidth(), Channels: o.conv.Out,
		Statistics: backend.PerSample, Activation: o.activation, Epsilon: o.conv.Epsilon,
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

func (o *normalizedConvOp) Forward(c *Call) {
	n := o.normalization(c)
	op := o.conv.operation(c, n.X, backend.Buffer{})
	folded := op
	if folded.Activation = o.activation; n.Statistics == backend.Given && convolvePacked(c, &folded, &n) {
		return
	}
	c.Device.Conv(op)
	normalize(c, n, c.Cache[preActivation])
}

func (o *normalizedConvOp) Backward(c *Call) {
	dConvolved := c.BackwardScratch[0]
	c.Device.NormalizeBackward(backend.NormalizeBackward{
		Normalize: o.normalization(c), DY: c.DOut, Saved: savedForActivation(c),
		DX: dConvolved, DGamma: c.Gradients[convGamma], DBeta: c.Gradients[convBeta],
	})
	o.conv.backward(c, dConvolved, backend.Buffer{})
}
