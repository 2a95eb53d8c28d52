package gemm

import (
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

// upcoming is memory that will be needed soon, for calls of Panel to fetch while they compute.
type upcoming[T rltools.Float] struct {
	regions [][]T // that have yet to be fetched, the last one first
}

// set replaces the regions. Without any, it drops the references to them.
func (u *upcoming[T]) set(regions ...[]T) {
	clear(u.regions)
	u.regions = u.regions[:0]
	for _, region := range regions {
		if len(region) > 0 {
			u.regions = append(u.regions, region)
		}
	}
}

func (u *upcoming[T]) waiting() bool { return len(u.regions) > 0 }

// give points b at its share of what is waiting, which so many blocks are left to fetch.
func (u *upcoming[T]) give(b *kernel.Block[T], blocks int) {
	last, total := len(u.regions)-1, 0
	for _, region := range u.regions {
		total += len(region)
	}
	region := u.regions[last]
	b.Next, b.NextLength = &region[0], ceilDiv(len(region), max(blocks*len(region)/total, 1))
	if u.regions[last] = region[b.NextLength:]; b.NextLength == len(region) {
		u.regions[last], u.regions = nil, u.regions[:last]
	}
}
