package layers

import (
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Multiply is a·b on each element, for two inputs of one shape.
type Multiply struct{}

// Divide is a/b on each element, for two inputs of one shape. A zero in b gives an infinity or NaN.
type Divide struct{}

// Kind implements rltools.Layer.
func (Multiply) Kind() string { return "multiply" }

// Kind implements rltools.Layer.
func (Divide) Kind() string { return "divide" }

func init() {
	graph.Register(Multiply.lower)
	graph.Register(Divide.lower)
}

// commonShape returns the shape of the two inputs of a layer that combines them element by element.
func commonShape(s *graph.Scope, verb string, in []graph.Value) []int {
	if len(in) != 2 {
		s.Fail(rltools.ErrShape, "expected 2 inputs, got %d", len(in))
	}
	if !slices.Equal(in[0].Shape, in[1].Shape) {
		s.Fail(rltools.ErrShape, "cannot %s %s and %s", verb, graph.Format(in[0].Shape), graph.Format(in[1].Shape))
	}
	return in[0].Shape
}

func (Multiply) lower(s *graph.Scope, in []graph.Value) graph.Value {
	return s.Node(multiplyOp{}, commonShape(s, "multiply", in), in...)
}

func (Divide) lower(s *graph.Scope, in []graph.Value) graph.Value {
	return s.Node(divideOp{}, commonShape(s, "divide", in), in...)
}

type multiplyOp struct{ noMemory }

func (multiplyOp) Forward(c *graph.Call) { c.Device.Multiply(c.Out, c.In[0], c.In[1], 1) }

func (multiplyOp) Backward(c *graph.Call) {
	for i, d := range c.DIn {
		if !d.Empty() {
			c.Device.Multiply(d, c.DOut, c.In[1-i], 1)
		}
	}
}

type divideOp struct{ noMemory }

func (divideOp) Forward(c *graph.Call) { c.Device.Divide(c.Out, c.In[0], c.In[1]) }

func (divideOp) Backward(c *graph.Call) {
	if da := c.DIn[0]; !da.Empty() {
		c.Device.Divide(da, c.DOut, c.In[1])
	}
	if db := c.DIn[1]; !db.Empty() {
		c.Device.Divide(db, c.Out, c.In[1]) // a/b², without b², which may overflow or vanish
		c.Device.Multiply(db, db, c.DOut, -1)
	}
}
