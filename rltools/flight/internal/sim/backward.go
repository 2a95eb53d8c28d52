package sim

import (
	"unsafe"

	"hyperdrone/rltools"
	"hyperdrone/rltools/flight/internal/sim/record"
)

// gradientFrame is the gradient of a frame.
type gradientFrame[T rltools.Float] struct {
	body     record.Body[[Lanes]T]
	previous record.Motors[[Lanes]T]
}

// backward is the state of the backward pass.
type backward[T rltools.Float] struct {
	// frames is a ring like the fleet's, just long enough for late signals.
	frames [][]gradientFrame[T]
	// now is the current time. Its index is slot in this ring, and forwardSlot in the fleet's.
	now, slot, forwardSlot int

	release bool
	damping record.Damping[[Lanes]T]
	next    record.Body[[Lanes]T]
	command record.Motors[[Lanes]T]
	seen    record.Fix[[Lanes]T]
}

// TurnBack starts the backward pass for the summed costs of the latest steps. Then call StepBackward and
// ObserveBackward for each step, in reverse order. The fleet's state does not change.
//
// At each step the gradient of a drone's state is clipped to the norm limit, so that one tumbling drone does
// not dominate the others. With release, a clamped action keeps a gradient that would bring it back within
// ±1.
func (f *Fleet[T]) TurnBack(limit float64, release bool) {
	w := &f.back
	w.release = release
	w.now, w.slot, w.forwardSlot = f.now, 0, f.slot
	for _, entry := range w.frames {
		clear(entry)
	}
	for lane := range Lanes {
		put[T](&w.damping, lane, record.Damping[float64]{Limit: limit})
	}
}

// StepBackward goes back by one step, and writes the gradient of its actions.
func (f *Fleet[T]) StepBackward(dActions []T) {
	w := &f.back
	w.now, w.slot, w.forwardSlot = w.now-1, (w.slot+len(w.frames)-1)%len(w.frames), (w.forwardSlot+len(f.frames)-1)%len(f.frames)
	for i := range f.blocks {
		b, at, next := &f.blocks[i], &f.frames[w.forwardSlot][i], &before(f.frames, w.forwardSlot, -1)[i]
		d, dNext := &w.frames[w.slot][i], &before(w.frames, w.slot, -1)[i]
		w.command = record.Motors[[Lanes]T]{}
		f.kernels.damp(&dNext.body, &w.damping, &w.next)
		f.kernels.advanceBackward(&b.drone, &at.body, &at.course, &at.previous, &next.previous, &at.command, f.noise(at),
			&w.next, &d.body, &d.previous, &dNext.previous, &w.command)
		for lane := range min(Lanes, f.drones-i*Lanes) {
			if delay := b.timing[lane].Delay; delay <= w.now-b.born[lane] {
				sent := &before(w.frames, w.slot, delay-1)[i].previous
				for j := range actionSize {
					sent.Action[j][lane] += w.command.Action[j][lane]
				}
			}
			row := (*[actionSize]T)(dActions[(i*Lanes+lane)*actionSize:])
			for j := range row {
				action, gradient := next.previous.Action[j][lane], dNext.previous.Action[j][lane]
				row[j] = choose(action*action < 1 || w.release && action*gradient > 0, gradient, 0)
			}
		}
		*dNext = gradientFrame[T]{} // for the earlier time that gets this place in the ring
	}
}

// ObserveBackward takes the gradient of the observations that preceded the step of the last StepBackward.
func (f *Fleet[T]) ObserveBackward(dObservations []T) {
	w := &f.back
	for i := range f.blocks {
		b, at, d := &f.blocks[i], &f.frames[w.forwardSlot][i], &w.frames[w.slot][i]
		lanes := min(Lanes, f.drones-i*Lanes)
		sight := (*[sightSize][Lanes]T)(unsafe.Pointer(&f.sight))
		for lane := range lanes {
			row := (*[observationSize]T)(dObservations[(i*Lanes+lane)*observationSize:])
			for j := 0; j < sightSize; j += 6 {
				sight[j][lane], sight[j+1][lane], sight[j+2][lane] = row[j], row[j+1], row[j+2]
				sight[j+3][lane], sight[j+4][lane], sight[j+5][lane] = row[j+3], row[j+4], row[j+5]
			}
			for j := range actionSize {
				d.previous.Action[j][lane] += row[sightSize+j]
			}
		}
		w.seen = record.Fix[[Lanes]T]{}
		f.kernels.observeBackward(&b.drone, &at.body, &at.course, &at.seen, f.noise(at), &f.sight, &d.body, &w.seen)
		for lane := range lanes {
			old := &before(w.frames, w.slot, int(at.fixAge[lane]))[i].body
			for axis := range 3 {
				old.Position[axis][lane] += w.seen.Position[axis][lane]
				old.Velocity[axis][lane] += w.seen.Velocity[axis][lane]
			}
		}
	}
}
