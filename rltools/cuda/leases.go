package cuda

import (
	"errors"
	"runtime"
	"sync"
	"weak"

	"hyperdrone/rltools"
)

// holder keeps something of the driver's alive for as long as it is reachable, or until retire.
type holder struct{ lease *lease }

type lease struct {
	holder  weak.Pointer[holder]
	release func() // runs in the context, once the GPU is idle
	retired uint64
}

// leases decides when to release. A command that is queued but not submitted may name any memory,
// so what is retired waits for every device that was busy at the time.
type leases struct {
	sync.Mutex
	clock   uint64
	live    map[*lease]struct{}
	retired []*lease          // oldest first
	pins    map[*lease]uint64 // since when each busy device has been so

	collecting sync.Mutex // lets reclaim wait for releases that are under way
}

func (g *gpu) hold(release func()) *holder {
	h := &holder{&lease{release: release}}
	h.lease.holder = weak.Make(h)
	g.leases.Lock()
	g.leases.live[h.lease] = struct{}{}
	g.leases.Unlock()
	// Releasing waits for the GPU, which the process's other cleanups should not.
	runtime.AddCleanup(h, func(l *lease) {
		if g.leases.retire(l) {
			go g.collect()
		}
	}, h.lease)
	return h
}

// retire releases what h holds, as soon as no command can use it. h may be nil or retired.
func (g *gpu) retire(h *holder) {
	if h != nil && g.leases.retire(h.lease) {
		g.collect()
	}
}

// retire reports whether there is something to collect.
func (s *leases) retire(l *lease) bool {
	s.Lock()
	defer s.Unlock()
	s.retireLocked(l)
	return s.due() > 0
}

func (s *leases) retireLocked(l *lease) {
	if _, ok := s.live[l]; ok {
		delete(s.live, l)
		delete(s.pins, l) // A device that was dropped while busy never submits.
		s.clock++
		l.retired = s.clock
		s.retired = append(s.retired, l)
	}
}

// due counts the retired leases that no busy device holds back.
func (s *leases) due() int {
	n := len(s.retired)
	if n == 0 {
		return 0
	}
	for _, since := range s.pins {
		for n > 0 && s.retired[n-1].retired > since {
			n--
		}
	}
	return n
}

func (g *gpu) pin(device *holder) {
	g.leases.Lock()
	g.leases.pins[device.lease] = g.leases.clock
	g.leases.Unlock()
	runtime.KeepAlive(device)
}

func (g *gpu) unpin(device *holder) {
	g.leases.Lock()
	delete(g.leases.pins, device.lease)
	due := g.leases.due()
	g.leases.Unlock()
	if due > 0 {
		go g.collect() // Not here, as a pass ends without waiting.
	}
}

// collect releases what is due. It waits for all streams, as other libraries may have been lent the memory.
func (g *gpu) collect() {
	s := &g.leases
	s.collecting.Lock()
	defer s.collecting.Unlock()
	s.Lock()
	n := s.due()
	due := s.retired[:n]
	s.retired = append([]*lease(nil), s.retired[n:]...)
	s.Unlock()
	if n == 0 {
		return
	}
	err := g.within(func() error {
		if err := g.context.WaitForAll(); err != nil {
			return err
		}
		for _, l := range due {
			l.release()
		}
		return nil
	})
	if err != nil { // It may still be in use, so it is left for the next time.
		s.Lock()
		s.retired = append(due, s.retired...)
		s.Unlock()
	}
}

// reclaim releases all that is unreachable. A full GPU does not trigger Go's collector.
func (g *gpu) reclaim() {
	runtime.GC()
	g.leases.Lock()
	for l := range g.leases.live {
		if l.holder.Value() == nil {
			g.leases.retireLocked(l)
		}
	}
	g.leases.Unlock()
	g.collect()
}

// acquire calls allocate in the context, and once more after reclaiming if memory ran out.
func (d *device) acquire(allocate func() error) error {
	err := d.within(allocate)
	if errors.Is(err, rltools.ErrMemory) {
		d.submit(nil)
		d.rest()
		d.reclaim()
		err = d.within(allocate)
	}
	return err
}
