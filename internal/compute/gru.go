package compute

import (
	"hyperdrone/internal/backend"
)

type gruOp struct{ recurrence }

func (g *gruOp) Needs(e Extent, training bool) Needs {
	gates, states := e.Rows()*g.width, e.Rows()*g.Units
	needs := Needs{Cache: Sizes{gates}, Scratch: Sizes{e.Batch * g.width}}
	if training {
		needs.Cache = Sizes{gates, states, states}
		needs.BackwardScratch = Sizes{gates, gates, e.Batch * g.Units}
	}
	return needs
}

func (g *gruOp) Forward(c *Call) {
	if device, ok := sequencer(c); ok && device.Sequence(g.sequence(c)) {
		return
	}
	gates, history, hiddenN, hidden := c.Cache[0], c.Cache[1], c.Cache[2], c.Scratch[0]
	step := c.Batch * g.Units
	g.projectInput(c, gates)
	h := c.State[0]
	for t := range c.Steps {
		previous := g.enter(c, t, 0, h, history)
		g.projectHidden(c, hidden, previous)
		h = c.Out.Block(t, step)
		c.Device.GRUCell(backend.GRUCell{
			Rows: c.Batch, Units: g.Units, Fast: g.Cell == backend.FastGRU, Gates: gates.Block(t, 3*step), Hidden: hidden,
			Previous: previous, Next: h, HiddenN: hiddenN.Block(t, step),
		})
	}
	c.Device.Copy(c.State[0], h)
}

func (g *gruOp) Bind(c *Call, device backend.Binder) []func() {
	gates, hidden := &c.Cache[0], &c.Scratch[0]
	cell := device.BindGRUCell(backend.GRUCell{Units: g.Units, Fast: g.Cell == backend.FastGRU}, &c.Out, &c.State[0], gates, hidden)
	return append(g.bindProjections(c, device, gates, hidden), cell)
}

func (g *gruOp) Backward(c *Call) {
	if device, ok := sequencer(c); ok && c.DState == nil && device.SequenceBackward(g.sequence(c), sequenceGradients(c)) {
		return
	}
	gates, history, hiddenN := c.Cache[0], c.Cache[1], c.Cache[2]
	dGates, dHidden, dState := c.BackwardScratch[0], c.BackwardScratch[1], leaving(c, 0, c.BackwardScratch[2])
	step := c.Batch * g.Units
	for t := c.Steps - 1; t >= 0; t-- {
		c.Device.GRUCellBackward(backend.GRUCellBackward{
			Rows: c.Batch, Units: g.Units,
			Gates: gates.Block(t, 3*step), HiddenN: hiddenN.Block(t, step), Previous: history.Block(t, step),
			DY: c.DOut.Block(t, step), DState: dState,
			DGates: dGates.Block(t, 3*step), DHidden: dHidden.Block(t, 3*step),
		})
		g.hiddenBackward(c, dState, dHidden.Block(t, 3*step), true)
		g.enterBackward(c, t, 0, dState)
	}
	g.WeightGradients(c)
}

func (g *gruOp) WeightGradients(c *Call) {
	g.sequenceBackward(c, c.BackwardScratch[0], c.BackwardScratch[1], c.Cache[1])
}
