package interrupt

import (
	"iter"
	"slices"
)

// pieceElements is how many elements a slow disk handles in a fraction of a second.
const pieceElements = 4 << 20

// Pieces yields a long slice in parts, and polls before each.
func Pieces[T any](s []T) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for piece := range slices.Chunk(s, pieceElements) {
			if Poll(); !yield(piece) {
				return
			}
		}
	}
}
