package parallel

import "sync/atomic"

// Queue lets the parts of a task finish together when their cores differ in speed or start late.
// Each part owns a range of the work and does it piece by piece. Then it helps with the other ranges.
//
// The pieces are the same in every run, but who does them is not. A Queue therefore suits only work
// whose result does not depend on that.
type Queue struct {
	ranges      []pending
	least, most int
}

// pending is what is left of one range.
type pending struct {
	next atomic.Int64
	end  int
	_    [112]byte // keeps the next range off this pair of cache lines
}

// Piece is Count units of work from First on, in the range that part Owner was given.
type Piece struct{ Owner, First, Count int }

// Reset gives each part the range that rangeOf returns. Pieces start at up to most units, and shrink
// to about least towards the end of a range. All but the last are a multiple of least.
func (q *Queue) Reset(parts, least, most int, rangeOf func(part int) (first, count int)) {
	if cap(q.ranges) < parts {
		q.ranges = make([]pending, parts)
	}
	q.ranges, q.least, q.most = q.ranges[:parts], least, max(most, least)
	for part := range q.ranges {
		first, count := rangeOf(part)
		q.ranges[part].next.Store(int64(first))
		q.ranges[part].end = first + count
	}
}

// Take returns the next piece for a part, or false if none is left.
func (q *Queue) Take(part int) (Piece, bool) {
	// Looking at every range would cost more than it gains among many threads.
	const neighbours = 8
	for i := range min(len(q.ranges), neighbours) {
		owner := (part + i) % len(q.ranges)
		r := &q.ranges[owner]
		for first := int(r.next.Load()); first < r.end; first = int(r.next.Load()) {
			if count := q.pieceOf(r.end - first); r.next.CompareAndSwap(int64(first), int64(first+count)) {
				return Piece{owner, first, count}, true
			}
		}
	}
	return Piece{}, false
}

func (q *Queue) pieceOf(left int) int {
	if len(q.ranges) == 1 && left <= q.most || 2*left <= 3*q.least && left <= q.most {
		return left
	}
	count := q.most
	if len(q.ranges) > 1 {
		count = min(count, (left+q.least)/2)
	}
	return max(count/q.least, 1) * q.least
}
