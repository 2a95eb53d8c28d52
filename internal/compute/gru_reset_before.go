package compute

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// resetBeforeOp is a backend.ResetBeforeGRU, which no device has kernels for. It projects the state twice, as it
// is for r and z, and gated by r for n. Each product takes the whole matrix, so that the weights need no copy.
type resetBeforeOp struct{ recurrence }

func (g *resetBeforeOp) Needs(e Extent, training bool) Needs {
	gates, states, step := e.Rows()*g.width, e.Rows()*g.Units, e.Batch*g.Units
	needs := Needs{Cache: Sizes{gates, 0, states}, Scratch: Sizes{3 * step, 3 * step}}
	if training {
		needs.Cache[1], needs.BackwardScratch = states, Sizes{gates, gates, 3 * step}
	}
	return needs
}

func (g *resetBeforeOp) Forward(c *Call) {
	d, step, h := c.Device, c.Batch*g.Units, c.State[0]
	hidden, spare := c.Scratch[0], c.Scratch[1]
	g.projectInput(c, c.Cache[0])
	for t := range c.Steps {
		gates, previous, gated := c.Cache[0].Block(t, 3*step), g.enter(c, t, 0, h, c.Cache[1]), c.Cache[2].Block(t, step)
		g.projectHidden(c, hidden, previous)
		d.Add(rltools.Sigmoid, spare, backend.Buffer{}, gates, hidden)
		g.takeReset(c, gated, spare)
		d.Multiply(gated, gated, previous, 1)
		g.projectHidden(c, spare, gated)
		g.copyGates(c.Device, hidden, spare, 2, 1)
		// Given the complete sums and a zero hidden projection, the ordinary cell does not apply r again.
		d.Blend(gates, 1, hidden, 1)
		d.Fill(hidden, 0)
		h = c.Out.Block(t, step)
		d.GRUCell(backend.GRUCell{Rows: c.Batch, Units: g.Units, Gates: gates, Hidden: hidden, Previous: previous, Next: h})
	}
	d.Copy(c.State[0], h)
}

func (g *resetBeforeOp) Backward(c *Call) {
	d, step, small := c.Device, c.Batch*g.Units, c.BackwardScratch[2]
	dState, dGated, r := leaving(c, 0, small.Block(0, step)), small.Block(1, step), small.Block(2, step)
	for t := c.Steps - 1; t >= 0; t-- {
		gates, previous := c.Cache[0].Block(t, 3*step), c.Cache[1].Block(t, step)
		dGates, dHidden := c.BackwardScratch[0].Block(t, 3*step), c.BackwardScratch[1].Block(t, 3*step)
		// This is right for z and n. Its result for r, which depends on a dummy HiddenN, is replaced below.
		d.GRUCellBackward(backend.GRUCellBackward{
			Rows: c.Batch, Units: g.Units, Gates: gates, HiddenN: previous, Previous: previous,
			DY: c.DOut.Block(t, step), DState: dState, DGates: dGates, DHidden: dHidden,
		})
		g.hiddenBackward(c, dGated, g.only(d, dHidden, dGates, 2, 1), false)
		g.takeReset(c, r, gates)
		passed := dHidden.Block(0, step)
		d.Multiply(passed, dGated, r, 1)
		d.Blend(dState, 1, passed, 1)
		d.Multiply(dGated, dGated, previous, 1)
		d.ActivateBackward(rltools.Sigmoid, dGated, dGated, r)
		d.CopyColumns(backend.CopyColumns{Rows: c.Batch, Columns: g.Units, Dst: dGates, Src: dGated, DstWidth: g.width, SrcWidth: g.Units})
		g.hiddenBackward(c, dState, g.only(d, dHidden, dGates, 0, 2), true)
		g.enterBackward(c, t, 0, dState)
	}
	g.WeightGradients(c)
}

func (g *resetBeforeOp) WeightGradients(c *Call) {
	dGates, dHidden := c.BackwardScratch[0].Slice(0, c.Rows()*g.width), c.BackwardScratch[1].Slice(0, c.Rows()*g.width)
	g.sequenceBackward(c, dGates, g.only(c.Device, dHidden, dGates, 0, 2), c.Cache[1])
	c.Device.AffineBackward(backend.AffineBackward{
		Rows: c.Rows(), In: g.Units, Out: g.width, X: c.Cache[2], Weights: c.Parameters[graph.WeightsHidden],
		DY: g.only(c.Device, dHidden, dGates, 2, 1), DWeights: c.Gradients[graph.WeightsHidden], DBiases: c.Gradients[graph.BiasesHidden],
	})
}

// takeReset copies the first block of one step's gates.
func (g *resetBeforeOp) takeReset(c *Call, r, gates backend.Buffer) {
	c.Device.CopyColumns(backend.CopyColumns{Rows: c.Batch, Columns: g.Units, Dst: r, Src: gates, DstWidth: g.Units, SrcWidth: g.width})
}

// copyGates copies count of the blocks r, z, n, from first on.
func (g *resetBeforeOp) copyGates(d backend.Device, dst, src backend.Buffer, first, count int) {
	d.CopyColumns(backend.CopyColumns{
		Rows: dst.Len() / g.width, Columns: count * g.Units, Dst: dst, Src: src,
		DstWidth: g.width, SrcWidth: g.width, DstColumn: first * g.Units, SrcColumn: first * g.Units,
	})
}

// only is copyGates with zeros in the other blocks. It returns dst.
func (g *resetBeforeOp) only(d backend.Device, dst, src backend.Buffer, first, count int) backend.Buffer {
	d.Fill(dst, 0)
	g.copyGates(d, dst, src, first, count)
	return dst
}
