package cuda

import (
	"errors"
	"runtime"
	"sync"
	"weak"

	"hyperdrone/rltools"
)

// holder keeps a resource of the driver alive until the holder becomes unreachable or is retired.
type holder struct{ lease *lease }

type lease struct {
	holder  weak.Pointer[holder]
	release func() // runs in the context, once the GPU is idle
	retired uint64
}

// leases decides when resources are released. A command that is queued but not yet submitted may
// refer to any memory, so a retired resource waits for every device that was busy when it was
// retired.
type leases struct {
	sync.Mutex
	clock   uint64
	live    map[*lease]struct{}
	retired []*lease          // oldest first
	pins    map[*lease]uint64 // when each busy device became busy

	collecting sync.Mutex // lets reclaim wait for releases that are under way
}

func (g *gpu) hold(release func()) *holder {
	h := &holder{&lease{release: release}}
	h.lease.holder = weak.Make(h)
	g.leases.Lock()
	g.leases.live[h.lease] = struct{}{}
	g.leases.Unlock()
	// Releasing waits for the GPU, so it gets a goroutine and does not delay the process's other cleanups.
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

// retire marks l for release, and reports whether anything can be released now.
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

// due counts the retired leases that no busy device could still use.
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
		go g.collect() // A pass must end without waiting for the GPU.
	}
}

// collect releases what is due. It first waits for all streams, since other libraries may be using the memory.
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
		d.markIdle()
		d.reclaim()
		err = d.within(allocate)
	}
	return err
}
