package compute

import (
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// GroupElements is the size of a group of rows. Smaller groups would leave threads idle in a weight gradient.
const GroupElements = 1 << 22

// A sum or a pooling takes groups that are so many times smaller, and stay in the cache. Any smaller, and two threads
// would fault in the same huge page.
const lightGroups = 4

// Grouping saves memory when a large batch trains a convolution with batch normalisation. The convolution's result
// is kept, but the normalised output is dropped: its reader computes it again, for one group of rows at a time.
// The gradient of the convolution's result likewise exists for only one group.
//
// A Grouping belongs to the calls of one workspace.
type Grouping struct {
	nodes    []groupedOp
	elements int // in a group
}

// rowwise is an Op that treats each row alone, with a Cache and a BackwardScratch[0] in proportion to the rows
// and no other working memory.
type rowwise interface {
	Op
	backwardReadsInput() bool
}

func (*convOp) backwardReadsInput() bool    { return true }
func (*maxPoolOp) backwardReadsInput() bool { return true }
func (*avgPoolOp) backwardReadsInput() bool { return false }
func (*addOp) backwardReadsInput() bool     { return false }

// groupedOp runs a rowwise op or a batchNormConvOp by groups.
type groupedOp struct {
	op     Op
	call   *Call
	device backend.GroupedNormalizations
	// At most one of these is set, to op.
	rowwise    rowwise
	normalized *batchNormConvOp

	// sources holds, for each input, the node that could compute it again, or nil.
	sources           []*groupedOp
	inWidth, outWidth int
	// droppable says that the output has one reader, which can work by groups.
	droppable bool

	// dropped and groupRows are for the current number of rows.
	dropped   bool
	groupRows int
	// part is call, narrowed to a group.
	part Call
}

// The working memory of a groupedOp, after its op's own.
const (
	firstInputSpare, outputSpare, normCorrection = 1, 3, 4 // scratch
	keptGammaAndBeta                             = 4       // cache
)

// NewGrouping takes an op and a call for each node, and the size of a group.
func NewGrouping(g *graph.Graph, ops []Op, calls []Call, device backend.GroupedNormalizations, elements int) *Grouping {
	nodes, readers := make([]groupedOp, len(ops)), g.Readers()
	for n, node := range g.Nodes {
		o, inputs := &nodes[n], len(node.Inputs)
		*o = groupedOp{op: ops[n], call: &calls[n], device: device, inWidth: node.Inputs[0].Width(), outWidth: node.Output.Width()}
		o.rowwise, _ = ops[n].(rowwise)
		o.normalized, _ = ops[n].(*batchNormConvOp)
		if o.rowwise == nil && o.normalized == nil {
			continue
		}
		o.sources, o.part.In, o.part.DIn = make([]*groupedOp, inputs), make([]backend.Buffer, inputs), make([]backend.Buffer, inputs)
		for i, in := range node.Inputs {
			if source := in.ID - len(g.Inputs); source >= 0 && nodes[source].normalized != nil && len(readers[in.ID]) == 1 {
				o.sources[i], nodes[source].droppable = &nodes[source], true
			}
		}
	}
	return &Grouping{nodes, elements}
}

// Arrange sets ops to what each node runs for that many rows. Values of up to two groups are left as they are.
func (g *Grouping) Arrange(rows int, ops []Op) {
	for n := range g.nodes {
		o := &g.nodes[n]
		large := o.normalized != nil && rows > 2*g.elements/o.outWidth
		elements := g.elements
		if _, convolves := o.op.(*convOp); !convolves && o.normalized == nil {
			elements /= lightGroups
		}
		o.groupRows, o.dropped = min(rows, max(1, elements/max(o.inWidth, o.outWidth))), large && o.droppable
		if ops[n] = o.op; large || o.recomputes() {
			ops[n] = o
		}
		if _, adds := o.op.(*addOp); adds && n == len(ops)-1 { // The sum that ends a residual block is as cheap to repeat.
			o.dropped = o.recomputes()
		}
	}
}

// Drops reports whether node n's output needs no memory. A nil Grouping drops nothing. If the last node's is
// dropped, its Forward must be given the caller's memory, and can be repeated even after the parameters change.
func (g *Grouping) Drops(n int) bool { return g != nil && g.nodes[n].dropped }

// HasNaN looks at node n's dropped inputs and, if it is the last node, at its dropped output.
func (g *Grouping) HasNaN(n int) bool {
	if g == nil || !g.nodes[n].recomputes() {
		return false
	}
	o := &g.nodes[n]
	has := func(b backend.Buffer) bool { return !b.Empty() && o.call.Device.HasNaN(b) }
	for r := range o.groups {
		p := o.narrow(r)
		if o.dropped && o.rowwise != nil {
			o.recomputeOutput(r)
		} else {
			o.recomputeInputs(r, &o.call.BackwardScratch)
		}
		if has(p.Out) || slices.ContainsFunc(p.In, has) {
			return true
		}
	}
	return false
}

func (o *groupedOp) recomputesInput(i int) bool { return o.sources[i] != nil && o.sources[i].dropped }

func (o *groupedOp) recomputes() bool {
	for i := range o.sources {
		if o.recomputesInput(i) {
			return true
		}
	}
	return false
}

func (o *groupedOp) Needs(e Extent, _ bool) (needs Needs) {
	needs.Cache = o.op.Needs(e, true).Cache
	for i := range o.sources {
		if o.recomputesInput(i) {
			needs.Scratch[firstInputSpare+i] = o.groupRows * o.inWidth
		}
	}
	needs.BackwardScratch = needs.Scratch
	needs.BackwardScratch[0] = o.op.Needs(Extent{1, o.groupRows}, true).BackwardScratch[0]
	if o.normalized != nil {
		channels := o.normalized.conv.Out
		needs.Cache[preActivation], needs.Cache[keptGammaAndBeta], needs.BackwardScratch[normCorrection] = 0, 2*channels, 2*channels
	} else if o.dropped {
		needs.BackwardScratch[outputSpare] = o.groupRows * o.outWidth
	}
	return needs
}

// rowRange is some of a call's rows.
type rowRange struct{ first, count, total int }

// of returns the range's part of a buffer that holds all rows, or none.
func (r rowRange) of(b backend.Buffer) backend.Buffer {
	width := b.Len() / r.total
	return b.Slice(r.first*width, r.count*width)
}

func (o *groupedOp) allRows() rowRange { return rowRange{0, o.call.Rows(), o.call.Rows()} }

func (o *groupedOp) groups(yield func(rowRange) bool) {
	for r := o.allRows(); r.first < r.total; r.first += r.count {
		if r.count = min(o.groupRows, r.total-r.first); !yield(r) {
			return
		}
	}
}

// narrow returns the call for some rows. Dropped inputs are left empty.
func (o *groupedOp) narrow(r rowRange) *Call {
	c, p := o.call, &o.part
	p.Device, p.Parameters, p.Gradients, p.Extent = c.Device, c.Parameters, c.Gradients, Extent{1, r.count}
	for i := range c.In {
		p.In[i], p.DIn[i] = r.of(c.In[i]), r.of(c.DIn[i])
	}
	p.Out, p.DOut, p.Cache[preActivation] = r.of(c.Out), r.of(c.DOut), r.of(c.Cache[preActivation])
	p.BackwardScratch[0] = rowRange{0, min(r.count, o.groupRows), o.groupRows}.of(c.BackwardScratch[0])
	return p
}

// recomputeInputs computes the dropped inputs of the narrowed call, into scratch.
func (o *groupedOp) recomputeInputs(r rowRange, scratch *Buffers) {
	for i, source := range o.sources {
		if o.recomputesInput(i) {
			o.part.In[i] = scratch[firstInputSpare+i].Slice(0, r.count*o.inWidth)
			o.call.Device.Normalize(source.normalization(r), o.part.In[i], backend.Buffer{})
		}
	}
}

// recomputeOutput computes a rowwise op's dropped output for the narrowed call, into scratch.
func (o *groupedOp) recomputeOutput(r rowRange) {
	o.recomputeInputs(r, &o.call.BackwardScratch)
	o.part.Out = o.call.BackwardScratch[outputSpare].Slice(0, r.count*o.outWidth)
	o.op.Forward(&o.part)
}

func (o *groupedOp) Forward(c *Call) {
	if o.normalized != nil {
		o.forwardNormalized(c)
		return
	}
	for r := range o.groups {
		p := o.narrow(r)
		o.recomputeInputs(r, &c.Scratch)
		o.op.Forward(p)
	}
}

func (o *groupedOp) Backward(c *Call) {
	if o.normalized != nil {
		o.backwardNormalized(c)
		return
	}
	for r := range o.groups {
		p := o.narrow(r)
		if o.rowwise.backwardReadsInput() {
			o.recomputeInputs(r, &c.BackwardScratch)
		}
		if add, ok := o.op.(*addOp); ok && o.dropped && add.activation != rltools.Identity && !backend.NeedsInput(add.activation) {
			o.recomputeOutput(r)
		}
		o.op.Backward(p)
	}
}

// normalization repeats that of the forward pass for some rows. It reads only the cache.
func (o *groupedOp) normalization(r rowRange) backend.Normalize {
	c, n := o.call, o.normalized.normalization(o.call)
	n.Samples, n.Statistics, n.X = n.Samples/r.total*r.count, backend.Given, r.of(n.X)
	n.Gamma, n.Beta = c.Cache[keptGammaAndBeta].Block(0, n.Channels), c.Cache[keptGammaAndBeta].Block(1, n.Channels)
	n.Mean, n.Variance = c.Cache[convMean], c.Cache[convVariance]
	return n
}

func (o *groupedOp) forwardNormalized(c *Call) {
	conv, n, kept := &o.normalized.conv, o.normalized.normalization(c), o.normalization(o.allRows())
	if o.recomputes() {
		for r := range o.groups {
			p := o.narrow(r)
			o.recomputeInputs(r, &c.Scratch)
			c.Device.Conv(conv.operation(p, r.of(n.X), backend.Buffer{}))
		}
	} else {
		c.Device.Conv(conv.operation(c, n.X, backend.Buffer{}))
	}
	if n.Statistics == backend.PerChannel {
		o.device.Measure(n)
		moveStatistics(c, &n)
	} else {
		c.Device.Copy(kept.Mean, n.Mean)
		c.Device.Copy(kept.Variance, n.Variance)
	}
	c.Device.Copy(kept.Gamma, n.Gamma)
	c.Device.Copy(kept.Beta, n.Beta)
	if !o.dropped {
		c.Device.Normalize(kept, c.Out, backend.Buffer{})
	}
}

func (o *groupedOp) backwardNormalized(c *Call) {
	var correction backend.Buffer
	if o.normalized.normalization(c).Statistics == backend.PerChannel {
		correction = c.BackwardScratch[normCorrection]
	}
	whole := backend.NormalizeBackward{
		Normalize: o.normalization(o.allRows()), DY: c.DOut, DGamma: c.Gradients[convGamma], DBeta: c.Gradients[convBeta],
	}
	if !correction.Empty() || !whole.DGamma.Empty() || !whole.DBeta.Empty() {
		o.device.SumGradients(whole, correction)
	}
	for r := range o.groups {
		p := o.narrow(r)
		dConvolved := p.BackwardScratch[0]
		o.device.GroupGradient(backend.NormalizeBackward{Normalize: o.normalization(r), DY: p.DOut, DX: dConvolved}, correction)
		if dWeights := c.Gradients[0]; !dWeights.Empty() {
			o.recomputeInputs(r, &c.BackwardScratch)
		}
		o.normalized.conv.backward(p, dConvolved, backend.Buffer{})
	}
}
