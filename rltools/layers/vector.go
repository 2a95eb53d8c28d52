package layers

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// LearnedVector ignores its input and gives "values" [Units] for every row. As a branch of a
// Parallel, it is a PPO policy's log-std.
type LearnedVector struct {
	Units   int     `json:"units"`
	Initial float64 `json:"initial"`
}

// Kind implements rltools.Layer.
func (LearnedVector) Kind() string { return "learned_vector" }

func init() { graph.Register(LearnedVector.lower) }

func (l LearnedVector) lower(s *graph.Scope, in []graph.Value) graph.Value {
	s.Within("units", l.Units, 1)
	s.Reaches("initial", l.Initial)
	s.Vector("values", rltools.CategoryBiases, constant(l.Initial), l.Units)
	return s.Node(vectorOp{}, []int{l.Units}, s.One(in))
}

type vectorOp struct{ noMemory }

func (vectorOp) Forward(c *graph.Call) {
	c.Device.ResetRows(c.Out, backend.Buffer{}, c.Parameters[0], backend.Buffer{})
}

func (vectorOp) Backward(c *graph.Call) {
	if !c.DIn[0].Empty() {
		c.Device.Fill(c.DIn[0], 0)
	}
	c.Device.AffineBackward(backend.AffineBackward{
		Rows: c.Rows(), In: 1, Out: c.Parameters[0].Len(), DY: c.DOut, DBiases: c.Gradients[0],
	})
}
