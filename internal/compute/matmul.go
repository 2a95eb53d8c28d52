package compute

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
)

type matMulOp struct {
	noMemory
	graph.MatMul
}

func (o *matMulOp) Forward(c *Call) {
	o.multiply(c, backend.MatMul{M: o.M, K: o.K, N: o.N, A: c.In[0], B: c.In[1], TransposeB: o.TransposeB, Y: c.Out})
}

func (o *matMulOp) Backward(c *Call) {
	a, b, dy := c.In[0], c.In[1], c.DOut
	if da := c.DIn[0]; !da.Empty() {
		o.multiply(c, backend.MatMul{M: o.M, K: o.N, N: o.K, A: dy, B: b, TransposeB: !o.TransposeB, Y: da})
	}
	switch db := c.DIn[1]; {
	case db.Empty():
	case o.TransposeB:
		o.multiply(c, backend.MatMul{M: o.N, K: o.M, N: o.K, A: dy, TransposeA: true, B: a, Y: db})
	default:
		o.multiply(c, backend.MatMul{M: o.K, K: o.M, N: o.N, A: a, TransposeA: true, B: dy, Y: db})
	}
}

// multiply runs a product for every matrix of every row, and scales it.
func (o *matMulOp) multiply(c *Call, op backend.MatMul) {
	op.Count = c.Rows() * o.Count
	c.Device.MatMul(op)
	if o.Scale != 1 {
		// The scale is applied in two halves, since a factor of zero would turn an infinity into NaN.
		c.Device.Blend(op.Y, o.Scale/2, op.Y, o.Scale/2)
	}
}
