package layers

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
)

// LSTM is a long short-term memory with PyTorch's equations. With Wᵢx + bᵢ + Wₕh + bₕ in blocks i, f, g, o:
//
//	c' = σ(f)⊙c + σ(i)⊙tanh g   h' = σ(o)⊙tanh c'
//
// Its parameters are a GRU's with four blocks, and "initial_cell_state" [Units].
type LSTM struct {
	Units int `json:"units"`
	// LearnInitialState and AutoResetAfter are as for GRU.
	LearnInitialState bool `json:"learn_initial_state"`
	AutoResetAfter    int  `json:"auto_reset_after"`
}

// Kind implements rltools.Layer.
func (LSTM) Kind() string { return "lstm" }

func init() { graph.Register(LSTM.lower) }

func (l LSTM) lower(s *graph.Scope, in []graph.Value) graph.Value {
	return s.Node(l.op(s, s.One(in)), []int{l.Units}, in...)
}

// op declares the parameters for an input x.
func (l LSTM) op(s *graph.Scope, x graph.Value) *lstmOp {
	op := &lstmOp{recurrence{
		units: l.Units, width: 4 * l.Units, parts: []string{"hidden", "cell"}, autoResetAfter: l.AutoResetAfter,
	}}
	op.declare(s, x, l.LearnInitialState)
	return op
}

type lstmOp struct{ recurrence }

const hiddenPart, cellPart = 0, 1

func (l *lstmOp) Needs(e graph.Extent, training bool) graph.Needs {
	gates, states, step := e.Rows()*l.width, e.Rows()*l.units, e.Batch*l.units
	if !training {
		return graph.Needs{Cache: graph.Sizes{gates}, Scratch: graph.Sizes{4 * step, step}}
	}
	return graph.Needs{
		Cache: graph.Sizes{gates, states, states, states}, Scratch: graph.Sizes{4 * step},
		BackwardScratch: graph.Sizes{gates, step, step},
	}
}

func (l *lstmOp) Forward(c *graph.Call) {
	if device, ok := sequencer(c); ok && device.Sequence(l.sequence(c, backend.LSTM)) {
		return
	}
	gates, hiddenHistory, cellHistory, cellTanhs := c.Cache[0], c.Cache[1], c.Cache[2], c.Cache[3]
	hidden, cellTanh, step := c.Scratch[0], c.Scratch[1], c.Batch*l.units
	l.projectInput(c, gates)
	h, cell := c.State[hiddenPart], c.State[cellPart]
	for t := range c.Steps {
		l.projectHidden(c, hidden, l.enter(c, t, hiddenPart, h, hiddenHistory))
		if h = c.Out.Block(t, step); c.Training {
			cellTanh = cellTanhs.Block(t, step)
		}
		c.Device.LSTMCell(backend.LSTMCell{
			Rows: c.Batch, Units: l.units, Gates: gates.Block(t, 4*step), Hidden: hidden,
			Previous: l.enter(c, t, cellPart, cell, cellHistory), Cell: cell, Next: h, CellTanh: cellTanh,
		})
	}
	c.Device.Copy(c.State[hiddenPart], h)
}

func (l *lstmOp) Backward(c *graph.Call) {
	if device, ok := sequencer(c); ok && device.SequenceBackward(l.sequence(c, backend.LSTM), sequenceGradients(c)) {
		return
	}
	gates, hiddenHistory, cellHistory, cellTanhs := c.Cache[0], c.Cache[1], c.Cache[2], c.Cache[3]
	dGates, dState, dCell, step := c.BackwardScratch[0], c.BackwardScratch[1], c.BackwardScratch[2], c.Batch*l.units
	c.Device.Fill(dState, 0)
	c.Device.Fill(dCell, 0)
	for t := c.Steps - 1; t >= 0; t-- {
		c.Device.LSTMCellBackward(backend.LSTMCellBackward{
			Rows: c.Batch, Units: l.units,
			Gates: gates.Block(t, 4*step), Previous: cellHistory.Block(t, step), CellTanh: cellTanhs.Block(t, step),
			DY: c.DOut.Block(t, step), DState: dState, DCell: dCell, DGates: dGates.Block(t, 4*step),
		})
		l.hiddenBackward(c, dState, dGates.Block(t, 4*step), false)
		l.enterBackward(c, t, hiddenPart, dState)
		l.enterBackward(c, t, cellPart, dCell)
	}
	l.sequenceBackward(c, dGates, dGates, hiddenHistory)
}
