package layers

import (
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Slice keeps the features from Start up to, but not including, Stop. A negative bound counts from
// the end, and a Stop of 0 is the end.
type Slice struct {
	Start int `json:"start"`
	Stop  int `json:"stop"`
}

// Concatenate joins its inputs on the last axis.
type Concatenate struct{}

// Kind implements rltools.Layer.
func (Slice) Kind() string { return "slice" }

// Kind implements rltools.Layer.
func (Concatenate) Kind() string { return "concatenate" }

func init() {
	graph.Register(Slice.lower)
	graph.Register(Concatenate.lower)
}

func (l Slice) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	start, stop := l.Start, l.Stop
	if start < 0 {
		start += x.Features()
	}
	if stop <= 0 {
		stop += x.Features()
	}
	if start < 0 || start >= stop || stop > x.Features() {
		s.Fail(rltools.ErrShape, "features %d to %d are not a part of %d", start, stop, x.Features())
	}
	op := &sliceOp{positions: x.Positions(), part: part{start, stop - start, x.Features()}}
	return s.Node(op, graph.WithFeatures(x, stop-start), x)
}

func (Concatenate) lower(s *graph.Scope, in []graph.Value) graph.Value {
	op, total := &concatenateOp{positions: in[0].Positions()}, 0
	for _, x := range in {
		if !slices.Equal(graph.WithFeatures(x, 0), graph.WithFeatures(in[0], 0)) {
			s.Fail(rltools.ErrShape, "cannot join %s and %s on the last axis", graph.Format(in[0].Shape), graph.Format(x.Shape))
		}
		op.parts = append(op.parts, part{start: total, size: x.Features()})
		total += x.Features()
	}
	for i := range op.parts {
		op.parts[i].total = total
	}
	return s.Node(op, graph.WithFeatures(in[0], total), in...)
}

// part is size of a matrix's total columns.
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

func (o *sliceOp) Forward(c *graph.Call) { o.part.read(c.Device, c.Rows()*o.positions, c.Out, c.In[0]) }

func (o *sliceOp) Backward(c *graph.Call) {
	c.Device.Fill(c.DIn[0], 0)
	o.part.write(c.Device, c.Rows()*o.positions, c.DIn[0], c.DOut)
}

type concatenateOp struct {
	noMemory
	positions int
	parts     []part
}

func (o *concatenateOp) Forward(c *graph.Call) {
	for i, p := range o.parts {
		p.write(c.Device, c.Rows()*o.positions, c.Out, c.In[i])
	}
}

func (o *concatenateOp) Backward(c *graph.Call) {
	for i, p := range o.parts {
		if !c.DIn[i].Empty() {
			p.read(c.Device, c.Rows()*o.positions, c.DIn[i], c.DOut)
		}
	}
}
