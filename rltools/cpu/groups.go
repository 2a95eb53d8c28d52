package cpu

import (
	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

// groupedConv is an ordinary convolution for each group, on copies of its channels and weights.
func (d *device[T]) groupedConv(op *backend.Conv) {
	one := backend.Conv{Window: op.OneGroup(), Out: op.Out / op.Groups, Activation: op.Activation, Direct: op.Direct}
	cells := op.OutCells()
	x, weights := groupOf[T](op.X, op.InCells(), one.Channels), groupOf[T](op.Weights, op.Terms(), one.Out)
	y, pre := groupOf[T](op.Y, cells, one.Out), groupOf[T](op.Pre, cells, one.Out)
	if !d.placeGroups(op.Groups, &x, &weights, &y, &pre) {
		return
	}
	one.Y, one.Pre = backend.Wrap(y.copied), backend.Wrap(pre.copied)
	for g := range op.Groups {
		one.X, one.Weights, one.Biases = x.read(g), weights.read(g), op.Biases.Block(g, one.Out)
		d.Conv(one)
		y.write(g)
		pre.write(g)
	}
}

func (d *device[T]) groupedConvBackward(op *backend.ConvBackward, dz []T) {
	one := backend.ConvBackward{Window: op.OneGroup(), Out: op.Out / op.Groups, Direct: op.Direct}
	var x, weights group[T]
	if !op.DWeights.Empty() {
		x = groupOf[T](op.X, op.InCells(), one.Channels)
	}
	if !op.DX.Empty() {
		weights = groupOf[T](op.Weights, op.Terms(), one.Out)
	}
	dx, dWeights := groupOf[T](op.DX, op.InCells(), one.Channels), groupOf[T](op.DWeights, op.Terms(), one.Out)
	dy := groupOf[T](backend.Wrap(dz), op.OutCells(), one.Out)
	if !d.placeGroups(op.Groups, &x, &weights, &dx, &dWeights, &dy) {
		return
	}
	one.DX = backend.Wrap(dx.copied)
	for g := range op.Groups {
		one.X, one.Weights, one.DWeights, one.DY = x.read(g), weights.read(g), dWeights.read(g), dy.read(g)
		d.convGradients(&one, dy.copied)
		dx.write(g)
		dWeights.write(g)
	}
}

// group is a copy of one group's columns of a matrix. It has no rows if the matrix is left out.
type group[T rltools.Float] struct {
	matrix                backend.Buffer
	rows, columns, stride int
	all, copied           []T
	move                  func(kernel.Move[T])
}

func groupOf[T rltools.Float](matrix backend.Buffer, rows, columns int) group[T] {
	if matrix.Empty() {
		return group[T]{}
	}
	return group[T]{matrix: matrix, rows: rows, columns: columns}
}

// roomToRearrange resets the arena of rearranged operands. If it cannot, it records the error and
// returns false.
func (d *device[T]) roomToRearrange(pieces, size int) bool {
	err := d.rearranged.reset(pieces, size)
	d.note(err)
	return err == nil
}

// placeGroups gives each copy its memory. It fails as roomToRearrange does.
func (d *device[T]) placeGroups(groups int, copies ...*group[T]) bool {
	size := 0
	for _, g := range copies {
		size += backend.Align(g.rows * g.columns)
	}
	if !d.roomToRearrange(1, size) {
		return false
	}
	for _, g := range copies {
		g.stride, g.move = groups*g.columns, d.kernels.Copy
		g.all, g.copied = operand[T](g.matrix, g.rows*g.stride), d.rearranged.take(g.rows*g.columns)
	}
	return true
}

// read copies group i out of the matrix, and returns the copy.
func (g *group[T]) read(i int) backend.Buffer {
	if g.rows > 0 {
		g.move(kernel.Move[T]{Rows: g.rows, Columns: g.columns, Dst: &g.copied[0], DstStride: g.columns, Src: &g.all[i*g.columns], SrcStride: g.stride})
	}
	return backend.Wrap(g.copied)
}

// write stores the copy as group i of the matrix.
func (g *group[T]) write(i int) {
	if g.rows > 0 {
		g.move(kernel.Move[T]{Rows: g.rows, Columns: g.columns, Dst: &g.all[i*g.columns], DstStride: g.stride, Src: &g.copied[0], SrcStride: g.columns})
	}
}
