package layers

import (
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Transpose permutes the axes other than batch and time: axis i of the output is the input's Axes[i].
// A negative number counts from the end. {1, 2, 0} turns [channels, height, width] into an image.
type Transpose struct {
	Axes []int `json:"axes"`
}

// Kind implements rltools.Layer.
func (Transpose) Kind() string { return "transpose" }

func init() { graph.Register(Transpose.lower) }

func (l Transpose) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	rank := len(x.Shape)
	op, shape := &transposeOp{row: backend.Transpose{Rank: rank + 1}}, make([]int, rank)
	copy(op.row.Shape[1:], x.Shape)
	for i, axis := range l.Axes {
		if axis < 0 {
			axis += rank
		}
		if i >= rank || axis < 0 || axis >= rank || slices.Contains(op.row.Axes[:], axis+1) {
			break
		}
		op.row.Axes[i+1], shape[i] = axis+1, x.Shape[axis]
	}
	if len(l.Axes) != rank || slices.Contains(shape, 0) {
		s.Fail(rltools.ErrShape, "axes: expected each of the %d axes of %s once, got %s", rank, graph.Format(x.Shape), graph.Format(l.Axes))
	}
	return s.Node(op, shape, x)
}

type transposeOp struct {
	noMemory
	row backend.Transpose // its first axis is left for the rows
}

func (o *transposeOp) permutation(c *graph.Call) backend.Transpose {
	all := o.row
	all.Shape[0] = c.Rows()
	return all
}

func (o *transposeOp) Forward(c *graph.Call) { c.Device.Transpose(o.permutation(c), c.Out, c.In[0]) }

func (o *transposeOp) Backward(c *graph.Call) {
	c.Device.Transpose(o.permutation(c).Inverse(), c.DIn[0], c.DOut)
}
