package compute

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
)

type copyOp struct{ noMemory }

func (copyOp) Forward(c *Call)  { c.Device.Copy(c.Out, c.In[0]) }
func (copyOp) Backward(c *Call) { c.Device.Copy(c.DIn[0], c.DOut) }

// part is a range of size columns, from start on, in a matrix of total columns.
type part struct{ start, size, total int }

func (p part) read(device backend.Device, rows int, narrow, whole backend.Buffer) {
	device.CopyColumns(backend.CopyColumns{
		Rows: rows, Columns: p.size, Dst: narrow, DstWidth: p.size, Src: whole, SrcWidth: p.total, SrcColumn: p.start,
	})
}

func (p part) write(device backend.Device, rows int, whole, narrow backend.Buffer) {
	device.CopyColumns(backend.CopyColumns{
		Rows: rows, Columns: p.size, Dst: whole, DstWidth: p.total, DstColumn: p.start, Src: narrow, SrcWidth: p.size,
	})
}

type sliceOp struct {
	noMemory
	positions int
	part      part
}

func (o *sliceOp) Forward(c *Call) { o.part.read(c.Device, c.Rows()*o.positions, c.Out, c.In[0]) }

func (o *sliceOp) Backward(c *Call) {
	c.Device.Fill(c.DIn[0], 0)
	o.part.write(c.Device, c.Rows()*o.positions, c.DIn[0], c.DOut)
}

type concatenateOp struct {
	noMemory
	positions int
	parts     []part
}

func newConcatenate(node *graph.Node) *concatenateOp {
	o, start := &concatenateOp{positions: node.Output.Positions()}, 0
	for _, x := range node.Inputs {
		o.parts = append(o.parts, part{start, x.Features(), node.Output.Features()})
		start += x.Features()
	}
	return o
}

func (o *concatenateOp) Forward(c *Call) {
	for i, p := range o.parts {
		p.write(c.Device, c.Rows()*o.positions, c.Out, c.In[i])
	}
}

func (o *concatenateOp) Backward(c *Call) {
	for i, p := range o.parts {
		if !c.DIn[i].Empty() {
			p.read(c.Device, c.Rows()*o.positions, c.DIn[i], c.DOut)
		}
	}
}

type transposeOp struct {
	noMemory
	row backend.Transpose // its first axis is left for the rows
}

func newTranspose(op graph.Transpose, shape []int) *transposeOp {
	o := &transposeOp{row: backend.Transpose{Rank: len(shape) + 1}}
	for i, axis := range op.Axes {
		o.row.Shape[i+1], o.row.Axes[i+1] = shape[i], axis+1
	}
	return o
}

func (o *transposeOp) permutation(c *Call) backend.Transpose {
	all := o.row
	all.Shape[0] = c.Rows()
	return all
}

func (o *transposeOp) Forward(c *Call) { c.Device.Transpose(o.permutation(c), c.Out, c.In[0]) }

func (o *transposeOp) Backward(c *Call) {
	c.Device.Transpose(o.permutation(c).Inverse(), c.DIn[0], c.DOut)
}
