package cpu

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
)

// channelWork is the working memory of the operations that treat each channel alone.
type channelWork[T rltools.Float] struct {
	values    arena[T]
	sums      arena[float64]
	pooling   maxPooling[T]
	pass      channelPass[T]
	depthwise depthwiseTask[T]
}

// arena is memory that one operation at a time cuts into aligned pieces.
type arena[T rltools.Float] struct{ all, free []T }

// reset makes room for pieces of n elements each, and invalidates earlier ones.
func (a *arena[T]) reset(pieces, n int) error {
	if total := pieces * backend.Align(n); total > len(a.all) || total < 0 {
		all, err := memory.Make[T](total)
		if err != nil {
			return err
		}
		a.all = all
	}
	a.free = a.all
	return nil
}

// take returns a piece with arbitrary contents.
func (a *arena[T]) take(n int) []T {
	piece := a.free[:n:n]
	a.free = a.free[backend.Align(n):]
	return piece
}

func (a *arena[T]) zeros(n int) []T {
	piece := a.take(n)
	clear(piece)
	return piece
}

// makeRoom resets both arenas. If it cannot, it records the error and returns false.
func (d *device[T]) makeRoom(valuePieces, values, sumPieces, sums int) bool {
	err := d.channel.values.reset(valuePieces, values)
	if err == nil {
		err = d.channel.sums.reset(sumPieces, sums)
	}
	d.note(err)
	return err == nil
}

// repeatPrefix fills x with copies of its first n elements.
func repeatPrefix[T rltools.Float](x []T, n int) {
	for ; n < len(x); n *= 2 {
		copy(x[n:], x[:n])
	}
}
