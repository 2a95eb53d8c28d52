package layers

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Activation applies Function to each element. The zero value passes its input on unchanged.
type Activation struct {
	Function rltools.Activation `json:"function"`
}

// Kind implements rltools.Layer.
func (Activation) Kind() string { return "activation" }

func init() { graph.Register(Activation.lower) }

func (l Activation) lower(s *graph.Scope, in []graph.Value) graph.Value {
	return s.Node(&activationOp{function: l.Function}, s.One(in).Shape, in...)
}

type activationOp struct {
	noMemory
	function rltools.Activation
}

func (o *activationOp) Forward(c *graph.Call) { c.Device.Activate(o.function, c.Out, c.In[0]) }

func (o *activationOp) Backward(c *graph.Call) {
	saved := c.Out
	if backend.NeedsInput(o.function) {
		saved = c.In[0]
	}
	c.Device.ActivateBackward(o.function, c.DIn[0], c.DOut, saved)
}
