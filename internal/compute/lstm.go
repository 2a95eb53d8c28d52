package compute

import (
	"hyperdrone/internal/backend"
)

type lstmOp struct{ recurrence }

const hiddenPart, cellPart = 0, 1

func (l *lstmOp) Needs(e Extent, training bool) Needs {
	gates, states, step := e.Rows()*l.width, e.Rows()*l.Units, e.Batch*l.Units
	if !training {
		return Needs{Cache: Sizes{gates}, Scratch: Sizes{4 * step, step}}
	}
	return Needs{
		Cache: Sizes{gates, states, states, states}, Scratch: Sizes{4 * step},
		BackwardScratch: Sizes{gates, step, step},
	}
}

func (l *lstmOp) Forward(c *Call) {
	if device, ok := sequencer(c); ok && device.Sequence(l.sequence(c)) {
		return
	}
	gates, hiddenHistory, cellHistory, cellTanhs := c.Cache[0], c.Cache[1], c.Cache[2], c.Cache[3]
	hidden, cellTanh, step := c.Scratch[0], c.Scratch[1], c.Batch*l.Units
	l.projectInput(c, gates)
	h, cell := c.State[hiddenPart], c.State[cellPart]
	for t := range c.Steps {
		l.projectHidden(c, hidden, l.enter(c, t, hiddenPart, h, hiddenHistory))
		if h = c.Out.Block(t, step); c.Training {
			cellTanh = cellTanhs.Block(t, step)
		}
		c.Device.LSTMCell(backend.LSTMCell{
			Rows: c.Batch, Units: l.Units, Gates: gates.Block(t, 4*step), Hidden: hidden,
			Previous: l.enter(c, t, cellPart, cell, cellHistory), Cell: cell, Next: h, CellTanh: cellTanh,
		})
	}
	c.Device.Copy(c.State[hiddenPart], h)
}

func (l *lstmOp) Bind(c *Call, device backend.Binder) []func() {
	gates, hidden := &c.Cache[0], &c.Scratch[0]
	cell := device.BindLSTMCell(l.Units, &c.Out, &c.State[hiddenPart], &c.State[cellPart], gates, hidden)
	return append(l.bindProjections(c, device, gates, hidden), cell)
}

func (l *lstmOp) Backward(c *Call) {
	if device, ok := sequencer(c); ok && c.DState == nil && device.SequenceBackward(l.sequence(c), sequenceGradients(c)) {
		return
	}
	gates, cellHistory, cellTanhs, dGates, step := c.Cache[0], c.Cache[2], c.Cache[3], c.BackwardScratch[0], c.Batch*l.Units
	dState, dCell := leaving(c, hiddenPart, c.BackwardScratch[1]), leaving(c, cellPart, c.BackwardScratch[2])
	for t := c.Steps - 1; t >= 0; t-- {
		c.Device.LSTMCellBackward(backend.LSTMCellBackward{
			Rows: c.Batch, Units: l.Units,
			Gates: gates.Block(t, 4*step), Previous: cellHistory.Block(t, step), CellTanh: cellTanhs.Block(t, step),
			DY: c.DOut.Block(t, step), DState: dState, DCell: dCell, DGates: dGates.Block(t, 4*step),
		})
		l.hiddenBackward(c, dState, dGates.Block(t, 4*step), false)
		l.enterBackward(c, t, hiddenPart, dState)
		l.enterBackward(c, t, cellPart, dCell)
	}
	l.WeightGradients(c)
}

func (l *lstmOp) WeightGradients(c *Call) {
	l.sequenceBackward(c, c.BackwardScratch[0], c.BackwardScratch[0], c.Cache[1])
}
