package layers

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Embedding replaces each index with that row of "weights" [Classes, Units], which start standard
// normal: [n] gives [n, Units]. An index that is not a whole number below Classes is an error.
type Embedding struct {
	Classes int `json:"classes"`
	Units   int `json:"units"`
}

// Kind implements rltools.Layer.
func (Embedding) Kind() string { return "embedding" }

func init() { graph.Register(Embedding.lower) }

func (l Embedding) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	s.Within("units", l.Units, 1)
	if l.Classes < 1 || l.Classes > graph.MaxClasses {
		s.Fail(rltools.ErrArgument, "classes must be between 1 and %d, got %d", graph.MaxClasses, l.Classes)
	}
	s.Table("weights", func(random *rand.Rand) func() float64 { return random.NormFloat64 }, l.Classes, l.Units)
	return s.Node(&embeddingOp{classes: l.Classes}, slices.Concat(x.Shape, []int{l.Units}), x)
}

type embeddingOp struct {
	noMemory
	classes int
}

func (o *embeddingOp) Validate(c *graph.Call) error {
	if index, found := c.Device.FindBadIndex(c.In[0], o.classes); found {
		return fmt.Errorf("expected whole indices from 0 to %d, got %v", o.classes-1, index)
	}
	return nil
}

func (o *embeddingOp) Forward(c *graph.Call) { c.Device.Gather(c.Out, c.Parameters[0], c.In[0]) }

func (o *embeddingOp) Backward(c *graph.Call) {
	if !c.DIn[0].Empty() {
		c.Device.Fill(c.DIn[0], 0)
	}
	if !c.Gradients[0].Empty() {
		c.Device.GatherBackward(c.Gradients[0], c.DOut, c.In[0])
	}
}
