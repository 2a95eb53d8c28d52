package sim

import (
	"errors"
	"math/rand/v2"

	"hyperdrone/rltools/flight/internal/sim/record"
)

// Snapshot is everything that determines the rest of a drone's flight, except its noise. It does not depend on
// the layout of blocks and rings. Stored files hold its fields, and those of its records, by name.
type Snapshot struct {
	Drone  Drone
	Timing Timing
	// Age counts the steps since the Start, and SinceFix those since the last fix.
	Age, SinceFix int
	Body          Body
	Course        record.Course[float64]
	Previous      record.Motors[float64]
	// Past holds the earlier steps, latest first, as far back as a late signal can come from.
	Past []Moment
}

// Moment holds the signals of an earlier step, which may not have arrived yet.
type Moment struct {
	Fix      Fix
	Previous record.Motors[float64]
}

// reach returns the most steps by which the fleet looks back for a drone.
func (t Timing) reach() int { return max(t.Delay-1, t.FixDelay+max(t.FixInterval-1, 0)) }

// Snapshot returns a drone's state.
func (f *Fleet[T]) Snapshot(drone int) Snapshot {
	b, at, lane := &f.blocks[drone/Lanes], f.present(drone), drone%Lanes
	s := Snapshot{
		Drone: get[T, Drone](&b.drone, lane), Timing: b.timing[lane], Age: f.Age(drone), SinceFix: f.now - b.fixed[lane],
		Body: f.Body(drone), Course: get[T, record.Course[float64]](&at.course, lane),
		Previous: get[T, record.Motors[float64]](&at.previous, lane),
	}
	for i := range min(s.Age, s.Timing.reach()) {
		old := &before(f.frames, f.slot, i+1)[drone/Lanes]
		body := get[T, Body](&old.body, lane)
		s.Past = append(s.Past, Moment{
			Fix{Position: body.Position, Velocity: body.Velocity}, get[T, record.Motors[float64]](&old.previous, lane),
		})
	}
	return s
}

// Restore is the inverse of Snapshot. No gradient may go back past it.
func (f *Fleet[T]) Restore(drone int, s Snapshot) error {
	t, history := s.Timing, len(f.frames)-2
	if min(t.Delay, t.FixDelay, t.FixInterval) < 0 || max(t.Delay, t.FixDelay, t.FixInterval) > history || t.reach() > history {
		return errors.New("its delays are out of range")
	}
	if s.SinceFix < 0 || s.SinceFix > min(s.Age, max(t.FixInterval-1, 0)) || len(s.Past) != min(s.Age, t.reach()) {
		return errors.New("its past does not fit its age and its delays")
	}
	b, at, lane := &f.blocks[drone/Lanes], f.present(drone), drone%Lanes
	b.timing[lane], b.born[lane], b.fixed[lane] = t, f.now-s.Age, f.now-s.SinceFix
	put[T](&b.drone, lane, s.Drone)
	put[T](&at.body, lane, s.Body)
	put[T](&at.course, lane, s.Course)
	put[T](&at.previous, lane, s.Previous)
	for i, moment := range s.Past {
		old := &before(f.frames, f.slot, i+1)[drone/Lanes]
		put[T](&old.body, lane, Body{Position: moment.Fix.Position, Velocity: moment.Fix.Velocity})
		put[T](&old.previous, lane, moment.Previous)
	}
	return nil
}

// Stream is the source of eight drones' noise.
type Stream struct {
	Random rand.PCG
	// Place is where the present step's noise begins in the table.
	Place int
}

// Streams returns the state of the noise.
func (f *Fleet[T]) Streams() []Stream {
	streams := make([]Stream, len(f.blocks))
	for i := range streams {
		streams[i] = Stream{f.blocks[i].random, f.frames[f.slot][i].noise}
	}
	return streams
}

// SetStreams is the inverse of Streams.
func (f *Fleet[T]) SetStreams(streams []Stream) error {
	if len(streams) != len(f.blocks) {
		return errors.New("the noise is for another number of drones")
	}
	for i, s := range streams {
		if s.Place < 0 || s.Place >= normalCount {
			return errors.New("the noise is out of range")
		}
		f.blocks[i].random, f.frames[f.slot][i].noise = s.Random, s.Place
	}
	return nil
}
