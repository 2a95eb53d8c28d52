package cuda

import (
	"math/bits"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools/cuda/internal/driver"
)

// The number of pages, and the limits of their length in floats.
const (
	pageCount = 4
	minPage   = 16 << 10
	maxPage   = 1 << 20
)

// staging is a ring of pinned pages between the host's tensors and the GPU. The host fills one page
// while the GPU reads the others, and waits only when it is a whole ring ahead.
type staging struct {
	memory     driver.Pinned
	holder     *holder
	pages      [pageCount]page
	page, used int // the page being filled, and how much of it is
}

type page struct {
	state pageState
	read  driver.Event // follows the page's last reader
	// holder keeps the event.
	holder *holder
}

type pageState uint8

const (
	vacant pageState = iota // or being filled
	filled                  // its readers may not have been submitted
	sealed                  // its event is recorded
)

// seal records the events of filled pages, whose readers must all have been submitted.
func (s *staging) seal() error {
	for i := range s.pages {
		if p := &s.pages[i]; p.state == filled {
			if err := p.read.Record(); err != nil {
				return err
			}
			p.state = sealed
		}
	}
	return nil
}

// rewind goes back to the first page. No page may be in use. Equal passes then get equal addresses,
// so their graphs need no updates.
func (s *staging) rewind() {
	s.page, s.used = 0, 0
	for i := range s.pages {
		s.pages[i].state = vacant
	}
}

// stage returns n floats, at most maxPage, for a command that is queued before the next call.
func (d *device) stage(n int) (staged driver.Pinned, ok bool) {
	s := &d.staging
	// A page holds several of the largest tensor, so that a pass does not wrap around the ring.
	if wanted := min(max(4<<bits.Len(uint(n-1)), minPage), maxPage); d.failure == nil && wanted*pageCount > len(s.memory.Host) {
		d.retire(s.holder)
		s.memory, s.holder = d.allocatePinned(wanted * pageCount)
		s.rewind()
	}
	length := len(s.memory.Host) / pageCount
	if d.failure == nil && s.used+n > length {
		d.turnPage()
	}
	if d.failure != nil {
		return staged, false
	}
	d.begin()
	staged = s.memory.Slice(s.page*length+s.used, n)
	s.used += backend.Align(n)
	return staged, true
}

// turnPage moves on to the next page, once the GPU has read it.
func (d *device) turnPage() {
	s := &d.staging
	current, next := &s.pages[s.page], &s.pages[(s.page+1)%pageCount]
	if current.read == nil {
		if !d.ok(d.within(func() (err error) { current.read, err = d.context.NewEvent(); return err })) {
			return
		}
		current.holder = d.hold(current.read.Destroy)
	}
	switch next.state {
	case filled:
		d.submit(next.read.Wait)
	case sealed: // Submitting here would cut each pass at another launch, and no graph would fit.
		d.ok(d.within(next.read.Wait))
	}
	if d.failure == nil {
		current.state, next.state = filled, vacant
		s.page, s.used = (s.page+1)%pageCount, 0
	}
}

// allocatePinned returns n floats, or nothing after a failure.
func (d *device) allocatePinned(n int) (driver.Pinned, *holder) {
	context := d.context
	var p driver.Pinned
	if err := d.acquire(func() (err error) { p, err = context.AllocPinned(4 * n); return err }); err != nil {
		d.ok(err)
		return driver.Pinned{}, nil
	}
	return p, d.hold(func() { context.FreePinned(p) })
}
