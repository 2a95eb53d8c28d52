package layers

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
)

// GRU is a gated recurrent unit with PyTorch's equations. With a = Wᵢx + bᵢ and c = Wₕh + bₕ, each
// in blocks r, z, n:
//
//	r = σ(a_r + c_r)   z = σ(a_z + c_z)   n = tanh(a_n + r⊙c_n)   h' = (1-z)⊙n + z⊙h
//
// Its parameters are "weights_input" [3·Units, in], "weights_hidden" [3·Units, Units],
// "biases_input" and "biases_hidden" [3·Units], and "initial_hidden_state" [Units].
type GRU struct {
	Units int `json:"units"`
	// FastTanh uses rltools.FastTanh for tanh, and ½ + ½·FastTanh(x/2) for σ.
	FastTanh bool `json:"fast_tanh"`
	// LearnInitialState gives the initial state the gradient of the first step and of every reset.
	LearnInitialState bool `json:"learn_initial_state"`
	// AutoResetAfter, unless 0, starts a row afresh whenever it has run that many steps.
	AutoResetAfter int `json:"auto_reset_after"`
}

// Kind implements rltools.Layer.
func (GRU) Kind() string { return "gru" }

func init() { graph.Register(GRU.lower) }

func (g GRU) lower(s *graph.Scope, in []graph.Value) graph.Value {
	return s.Node(g.op(s, s.One(in)), []int{g.Units}, in...)
}

// op declares the parameters for an input x.
func (g GRU) op(s *graph.Scope, x graph.Value) *gruOp {
	op := &gruOp{fast: g.FastTanh, recurrence: recurrence{
		units: g.Units, width: 3 * g.Units, parts: []string{"hidden"}, autoResetAfter: g.AutoResetAfter,
	}}
	op.declare(s, x, g.LearnInitialState)
	return op
}

type gruOp struct {
	recurrence
	fast bool
}

func (g *gruOp) cell() backend.Cell {
	if g.fast {
		return backend.FastGRU
	}
	return backend.GRU
}

func (g *gruOp) Needs(e graph.Extent, training bool) graph.Needs {
	gates, states := e.Rows()*g.width, e.Rows()*g.units
	needs := graph.Needs{Cache: graph.Sizes{gates}, Scratch: graph.Sizes{e.Batch * g.width}}
	if training {
		needs.Cache = graph.Sizes{gates, states, states}
		needs.BackwardScratch = graph.Sizes{gates, gates, e.Batch * g.units}
	}
	return needs
}

func (g *gruOp) Forward(c *graph.Call) {
	if device, ok := sequencer(c); ok && device.Sequence(g.sequence(c, g.cell())) {
		return
	}
	gates, history, hiddenN, hidden := c.Cache[0], c.Cache[1], c.Cache[2], c.Scratch[0]
	step := c.Batch * g.units
	g.projectInput(c, gates)
	h := c.State[0]
	for t := range c.Steps {
		previous := g.enter(c, t, 0, h, history)
		g.projectHidden(c, hidden, previous)
		h = c.Out.Block(t, step)
		c.Device.GRUCell(backend.GRUCell{
			Rows: c.Batch, Units: g.units, Fast: g.fast, Gates: gates.Block(t, 3*step), Hidden: hidden,
			Previous: previous, Next: h, HiddenN: hiddenN.Block(t, step),
		})
	}
	c.Device.Copy(c.State[0], h)
}

func (g *gruOp) Bind(c *graph.Call, device backend.Binder) []func() {
	gates, hidden := &c.Cache[0], &c.Scratch[0]
	cell := device.BindGRUCell(backend.GRUCell{Units: g.units, Fast: g.fast}, &c.Out, &c.State[0], gates, hidden)
	return append(g.bindProjections(c, device, gates, hidden), cell)
}

func (g *gruOp) Backward(c *graph.Call) {
	if device, ok := sequencer(c); ok && device.SequenceBackward(g.sequence(c, g.cell()), sequenceGradients(c)) {
		return
	}
	gates, history, hiddenN := c.Cache[0], c.Cache[1], c.Cache[2]
	dGates, dHidden, dState := c.BackwardScratch[0], c.BackwardScratch[1], c.BackwardScratch[2]
	step := c.Batch * g.units
	c.Device.Fill(dState, 0)
	for t := c.Steps - 1; t >= 0; t-- {
		c.Device.GRUCellBackward(backend.GRUCellBackward{
			Rows: c.Batch, Units: g.units,
			Gates: gates.Block(t, 3*step), HiddenN: hiddenN.Block(t, step), Previous: history.Block(t, step),
			DY: c.DOut.Block(t, step), DState: dState,
			DGates: dGates.Block(t, 3*step), DHidden: dHidden.Block(t, 3*step),
		})
		g.hiddenBackward(c, dState, dHidden.Block(t, 3*step), true)
		g.enterBackward(c, t, 0, dState)
	}
	g.sequenceBackward(c, dGates, dHidden, history)
}
