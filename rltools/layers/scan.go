package layers

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Scan runs a GRU or an LSTM along the first axis of its input, [steps, n] to [steps, units], such as
// a window of past observations. Each row starts from the initial state on every call, so Scan does
// not make a model recurrent. It adds nothing to the names of Layer's parameters.
type Scan struct {
	Layer rltools.Layer `json:"layer"`
}

// Kind implements rltools.Layer.
func (Scan) Kind() string { return "scan" }

func init() { graph.Register(Scan.lower) }

func (l Scan) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	if len(x.Shape) != 2 {
		s.Fail(rltools.ErrShape, "expected an input of shape [steps, features], got %s", graph.Format(x.Shape))
	}
	op, step, learns := &scanOp{steps: x.Shape[0], in: x.Shape[1]}, graph.Value{Shape: x.Shape[1:]}, false
	switch inner := l.Layer.(type) {
	case GRU:
		op.inner, learns = inner.op(s, step), inner.LearnInitialState
	case LSTM:
		op.inner, learns = inner.op(s, step), inner.LearnInitialState
	default:
		s.Fail(rltools.ErrArgument, "expected a GRU or an LSTM inside it")
	}
	if learns || op.inner.AutoResetAfter() > 0 {
		s.Fail(rltools.ErrArgument, "its layer can have neither learn_initial_state nor auto_reset_after")
	}
	parts, units := op.inner.StateParts()
	op.parts, op.units = len(parts), units
	return s.Node(op, []int{op.steps, units}, x)
}

// scanOp shows a recurrent op each row as a sequence. That op wants the steps first.
type scanOp struct {
	inner                   graph.Recurrent
	steps, in, units, parts int
}

// The working buffers that follow the inner op's.
const (
	scanInput                = 4    // of Cache
	scanOutput, scanState    = 2, 3 // of Scratch; one for each part of the state
	scanDOutput, scanDInputs = 3, 4 // of BackwardScratch
)

func (o *scanOp) extent(e graph.Extent) graph.Extent {
	return graph.Extent{Steps: o.steps, Batch: e.Rows()}
}

func (o *scanOp) Needs(e graph.Extent, training bool) graph.Needs {
	needs, rows := o.inner.Needs(o.extent(e), training), o.extent(e).Rows()
	needs.Cache[scanInput], needs.Scratch[scanOutput] = rows*o.in, rows*o.units
	for part := range o.parts {
		needs.Scratch[scanState+part] = e.Rows() * o.units
	}
	if training {
		needs.BackwardScratch[scanDOutput], needs.BackwardScratch[scanDInputs] = rows*o.units, rows*o.in
	}
	return needs
}

// Forward and Backward lend the inner op their own Call, as a second one would have to be allocated.

func (o *scanOp) Forward(c *graph.Call) {
	e, x, y := c.Extent, c.In[0], c.Out
	defer func() { c.Extent, c.In[0], c.Out = e, x, y }()
	c.Extent, c.In[0], c.Out, c.State = o.extent(e), c.Cache[scanInput], c.Scratch[scanOutput], c.Scratch[scanState:][:o.parts]
	swapLeading(c.Device, c.In[0], x, c.Batch, o.steps)
	for part, state := range c.State {
		c.Device.ResetRows(state, backend.Buffer{}, c.Parameters[initialState+part], backend.Buffer{})
	}
	o.inner.Forward(c)
	swapLeading(c.Device, y, c.Out, o.steps, c.Batch)
}

func (o *scanOp) Backward(c *graph.Call) {
	e, x, dx, dy := c.Extent, c.In[0], c.DIn[0], c.DOut
	defer func() { c.Extent, c.In[0], c.DIn[0], c.DOut = e, x, dx, dy }()
	c.Extent, c.In[0], c.DOut = o.extent(e), c.Cache[scanInput], c.BackwardScratch[scanDOutput]
	c.DIn[0] = c.BackwardScratch[scanDInputs].Slice(0, dx.Len())
	swapLeading(c.Device, c.DOut, dy, c.Batch, o.steps)
	if o.inner.Backward(c); !dx.Empty() {
		swapLeading(c.Device, dx, c.DIn[0], o.steps, c.Batch)
	}
}

// swapLeading turns x [a, b, ...] into y [b, a, ...].
func swapLeading(device backend.Device, y, x backend.Buffer, a, b int) {
	type axes = [backend.MaxAxes]int
	device.Transpose(backend.Transpose{Rank: 3, Shape: axes{a, b, x.Len() / (a * b)}, Axes: axes{1, 0, 2}}, y, x)
}
