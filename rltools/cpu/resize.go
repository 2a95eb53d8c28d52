package cpu

import "hyperdrone/internal/backend"

// resizeSource returns the input cell at or before an output cell, and the weight of the next one.
// Integers keep the position exact, so that the weight is zero wherever the next cell plays no part.
func resizeSource(cell, in, out int) (int, float64) {
	unit := 2 * int64(out)
	position := min(max((2*int64(cell)+1)*int64(in)-int64(out), 0), int64(in-1)*unit)
	return int(position / unit), float64(position%unit) / float64(unit)
}

// interpolate sets y to the blocks of x, each as long as y, read at the given output cell.
func (d *device[T]) interpolate(y, x []T, cell, in, out int) {
	at, next := resizeSource(cell, in, out)
	copy(y, x[at*len(y):])
	if next > 0 {
		d.kernels.Blend(y, x[(at+1)*len(y):][:len(y)], T(next), T(1-next))
	}
}

// interpolateBackward adds the gradient of interpolate to dx.
func (d *device[T]) interpolateBackward(dx, dy []T, cell, in, out int) {
	at, next := resizeSource(cell, in, out)
	d.kernels.Blend(dx[at*len(dy):][:len(dy)], dy, T(1-next), 1)
	if next > 0 {
		d.kernels.Blend(dx[(at+1)*len(dy):][:len(dy)], dy, T(next), 1)
	}
}

func (d *device[T]) Resize(op backend.Resize, y, x backend.Buffer) {
	c := op.Channels
	if !d.makeRoom(1, op.Width*c, 0, 0) {
		return
	}
	line := d.channel.values.take(op.Width * c)
	out, in := operand[T](y, op.Images*op.OutHeight*op.OutWidth*c), operand[T](x, op.Images*op.Height*len(line))
	for image := range op.Images {
		for i := range op.OutHeight {
			d.interpolate(line, in[image*op.Height*len(line):], i, op.Height, op.OutHeight)
			for j := range op.OutWidth {
				d.interpolate(out[:c], line, j, op.Width, op.OutWidth)
				out = out[c:]
			}
		}
	}
}

func (d *device[T]) ResizeBackward(op backend.Resize, dx, dy backend.Buffer) {
	c := op.Channels
	if !d.makeRoom(1, op.Width*c, 0, 0) {
		return
	}
	line := d.channel.values.take(op.Width * c)
	dOut, dIn := operand[T](dy, op.Images*op.OutHeight*op.OutWidth*c), operand[T](dx, op.Images*op.Height*len(line))
	for image := range op.Images {
		gradient := dIn[image*op.Height*len(line):][:op.Height*len(line)]
		clear(gradient)
		for i := range op.OutHeight {
			clear(line)
			for j := range op.OutWidth {
				d.interpolateBackward(line, dOut[:c], j, op.Width, op.OutWidth)
				dOut = dOut[c:]
			}
			d.interpolateBackward(gradient, line, i, op.Height, op.OutHeight)
		}
	}
}
