package layers

import (
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Residual is Activation(x + Layer(x)). It adds nothing to the names of Layer's parameters.
type Residual struct {
	Layer      rltools.Layer      `json:"layer"`
	Activation rltools.Activation `json:"activation"`
}

// Add is Activation(a + b), for two inputs of one shape.
type Add struct {
	Activation rltools.Activation `json:"activation"`
}

// Kind implements rltools.Layer.
func (Residual) Kind() string { return "residual" }

// Kind implements rltools.Layer.
func (Add) Kind() string { return "add" }

func init() {
	graph.Register(Residual.lower)
	graph.Register(Add.lower)
}

func (r Residual) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	y := s.Lower("", r.Layer, x)
	if !slices.Equal(x.Shape, y.Shape) {
		s.Fail(rltools.ErrShape, "its layer must keep the shape %s, but gives %s", graph.Format(x.Shape), graph.Format(y.Shape))
	}
	return s.Lower("", Add{r.Activation}, y, x)
}

func (l Add) lower(s *graph.Scope, in []graph.Value) graph.Value {
	return s.Node(&addOp{in[0].Width(), l.Activation}, commonShape(s, "add", in), in...)
}

type addOp struct {
	width      int
	activation rltools.Activation
}

func (o *addOp) Needs(e graph.Extent, training bool) graph.Needs {
	return graph.Needs{Cache: activationNeeds(o.activation, e.Rows()*o.width, training).Cache}
}

func (o *addOp) Forward(c *graph.Call) {
	c.Device.Add(o.activation, c.Out, c.Cache[preActivation], c.In[0], c.In[1])
}

func (o *addOp) Backward(c *graph.Call) {
	for _, d := range c.DIn {
		if !d.Empty() {
			c.Device.ActivateBackward(o.activation, d, c.DOut, savedForActivation(c))
		}
	}
}
