package sim

import (
	"unsafe"

	"hyperdrone/rltools"
	"hyperdrone/rltools/flight/internal/sim/record"
)

// The records of one drone.
type (
	// Drone is a record.Drone.
	Drone = record.Drone[float64]
	// Body is a record.Body.
	Body = record.Body[float64]
	// Fix is a record.Fix.
	Fix = record.Fix[float64]
	// Swing is a record.Swing.
	Swing = record.Swing[float64]
)

// Numbers returns a record's numbers in place.
func Numbers[R any](r *R) []float64 {
	return unsafe.Slice((*float64)(unsafe.Pointer(r)), unsafe.Sizeof(*r)/8)
}

// put copies one drone's record into a lane of a block's record of the same kind.
func put[T rltools.Float, B, R any](block *B, lane int, r R) {
	values := Numbers(&r)
	rows := unsafe.Slice((*[Lanes]T)(unsafe.Pointer(block)), len(values))
	for i, x := range values {
		rows[i][lane] = T(x)
	}
}

// get is the inverse of put.
func get[T rltools.Float, R, B any](block *B, lane int) (r R) {
	values := Numbers(&r)
	rows := unsafe.Slice((*[Lanes]T)(unsafe.Pointer(block)), len(values))
	for i := range values {
		values[i] = float64(rows[i][lane])
	}
	return r
}

func (f *Fleet[T]) present(drone int) *frame[T] { return &f.frames[f.slot][drone/Lanes] }

// Start begins a drone's flight, with a previous action of 0. No gradient may go back past a Start.
func (f *Fleet[T]) Start(drone int, d Drone, body Body, target Fix, timing Timing) {
	b, at, lane := &f.blocks[drone/Lanes], f.present(drone), drone%Lanes
	b.timing[lane], b.born[lane], b.fixed[lane] = timing, f.now, f.now
	put[T](&b.drone, lane, d)
	put[T](&at.body, lane, body)
	put[T](&at.course, lane, record.Course[float64]{Target: target, Battery: 1, Alive: 1})
	put[T](&at.previous, lane, record.Motors[float64]{})
}

// Body returns a drone's state.
func (f *Fleet[T]) Body(drone int) Body { return get[T, Body](&f.present(drone).body, drone%Lanes) }

// Target returns where a drone should be.
func (f *Fleet[T]) Target(drone int) Fix {
	return get[T, Fix](&f.present(drone).course.Target, drone%Lanes)
}

// SetTarget moves a drone's target.
func (f *Fleet[T]) SetTarget(drone int, target Fix) {
	put[T](&f.present(drone).course.Target, drone%Lanes, target)
}

// Noise returns the numbers that the coming observation and step use.
func (f *Fleet[T]) Noise(drone int) record.Noise[float64] {
	return get[T, record.Noise[float64]](f.noise(f.present(drone)), drone%Lanes)
}

// Outcome returns the last step's cost, the distance from the target, and whether the drone still flies.
func (f *Fleet[T]) Outcome(drone int) (cost, distance float64, alive bool) {
	course, lane := &f.present(drone).course, drone%Lanes
	return float64(course.Cost[lane]), float64(course.Distance[lane]), course.Alive[lane] == 1
}

// Lose counts a drone as lost.
func (f *Fleet[T]) Lose(drone int) { f.present(drone).course.Alive[drone%Lanes] = 0 }

// Age returns the steps since a drone's Start.
func (f *Fleet[T]) Age(drone int) int { return f.now - f.blocks[drone/Lanes].born[drone%Lanes] }

// Cost sums the last step's cost over the drones.
func (f *Fleet[T]) Cost() float64 {
	var sum T
	for i := range f.blocks {
		for _, cost := range f.frames[f.slot][i].course.Cost[:min(Lanes, f.drones-i*Lanes)] {
			sum += cost
		}
	}
	return float64(sum)
}
