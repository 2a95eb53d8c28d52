package cpu

import (
	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

func (d *device[T]) Transpose(op backend.Transpose, y, x backend.Buffer) {
	w := op.Walk()
	transpose(&w, w.Rank-1, backend.Host[T](y), operand[T](x, y.Len()))
}

// transpose fills y, which spans the walk's axes up to the given one.
func transpose[T rltools.Float](w *backend.Walk, axis int, y, x []T) {
	if axis <= 1 {
		transposePlane(w, y, x)
		return
	}
	n := len(y) / w.Sizes[axis]
	for i := range w.Sizes[axis] {
		transpose(w, axis-1, y[i*n:][:n], x[i*w.Strides[axis]:])
	}
}

// transposePlane works in tiles that stay in the first-level cache, each along its longer side:
// an image may have only three channels.
func transposePlane[T rltools.Float](w *backend.Walk, y, x []T) {
	const side = 64
	rows, columns, down, across := w.Sizes[1], w.Sizes[0], w.Strides[1], w.Strides[0]
	if across == 1 {
		for i := range rows {
			copy(y[i*columns:][:columns], x[i*down:])
		}
		return
	}
	for top := 0; top < rows; top += side {
		for left := 0; left < columns; left += side {
			height, width := min(side, rows-top), min(side, columns-left)
			to, from := y[top*columns+left:], x[top*down+left*across:]
			if width >= height {
				for i := range height {
					copyStrided(to[i*columns:], 1, from[i*down:], across, width)
				}
				continue
			}
			for j := range width {
				copyStrided(to[j:], columns, from[j*across:], down, height)
			}
		}
	}
}

func copyStrided[T rltools.Float](dst []T, dstStep int, src []T, srcStep, n int) {
	for to, from := 0, 0; n > 0; to, from, n = to+dstStep, from+srcStep, n-1 {
		dst[to] = src[from]
	}
}
