package gemm

import (
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

// upcoming is memory that will be needed soon, for some calls of Panel to fetch while they compute.
type upcoming[T rltools.Float] struct {
	first, second []T
	share         int // elements for one call
}

func newUpcoming[T rltools.Float](first, second []T, calls int) upcoming[T] {
	return upcoming[T]{first, second, roundUp(ceilDiv(len(first)+len(second), calls), cacheLine)}
}

// give points b at the next share, if any is left.
func (u *upcoming[T]) give(b *kernel.Block[T]) {
	if len(u.first) == 0 {
		u.first, u.second = u.second, nil
	}
	if b.Next, b.NextLength = nil, min(u.share, len(u.first)); b.NextLength > 0 {
		b.Next, u.first = &u.first[0], u.first[b.NextLength:]
	}
}
