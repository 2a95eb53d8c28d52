package layers

import (
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Softmax is eˣ/Σeˣ on the last axis.
type Softmax struct{}

// ArgMax replaces the last axis with the index of its first largest element, as an axis of size 1.
// A NaN gives NaN. Its gradient is zero.
type ArgMax struct{}

// Kind implements rltools.Layer.
func (Softmax) Kind() string { return "softmax" }

// Kind implements rltools.Layer.
func (ArgMax) Kind() string { return "argmax" }

func init() {
	graph.Register(Softmax.lower)
	graph.Register(ArgMax.lower)
}

func (Softmax) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	return s.Node(&softmaxOp{features: x.Features()}, x.Shape, x)
}

func (ArgMax) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	if x.Features() > graph.MaxClasses {
		s.Fail(rltools.ErrShape, "expected at most %d features, got %d", graph.MaxClasses, x.Features())
	}
	return s.Node(&argMaxOp{features: x.Features()}, graph.WithFeatures(x, 1), x)
}

type softmaxOp struct {
	noMemory
	features int
}

func (o *softmaxOp) Forward(c *graph.Call) { c.Device.Softmax(c.Out, c.In[0], o.features) }

func (o *softmaxOp) Backward(c *graph.Call) {
	c.Device.SoftmaxBackward(c.DIn[0], c.DOut, c.Out, o.features)
}

type argMaxOp struct {
	noMemory
	features int
}

func (o *argMaxOp) Forward(c *graph.Call)  { c.Device.ArgMax(c.Out, c.In[0], o.features) }
func (o *argMaxOp) Backward(c *graph.Call) { c.Device.Fill(c.DIn[0], 0) }
