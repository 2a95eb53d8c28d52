package flight

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"hyperdrone/internal/fault"
	"hyperdrone/internal/memory"
	"hyperdrone/internal/subnormal"
	"hyperdrone/rltools"
	"hyperdrone/rltools/flight/internal/sim"
	"hyperdrone/rltools/rl"
)

const (
	// StateSize is the length of a drone's state: position, velocity, attitude (w, x, y, z), body rates
	// and rotor speeds.
	StateSize = 17
	// TargetSize is the length of a target: position and velocity.
	TargetSize = 6

	mostDrones = 1 << 20
)

// Quadrotors is a batch of drones for reinforcement learning. As in Gymnasium's vector environments, the
// step after a flight ends begins the next flight, and ignores its action. Each flight has a newly drawn
// drone. Arrays hold a row for each drone. It is not safe for concurrent use.
type Quadrotors struct {
	world *world
	ended []bool
	begun bool
}

// NewQuadrotors returns n drones, which need a Reset.
func NewQuadrotors(a Airframe, n int, o Options) (*Quadrotors, error) {
	if n < 1 || n > mostDrones {
		return nil, badOption("expected 1 to %d drones, got %d", mostDrones, n)
	}
	o.Path = slices.Clone(o.Path)
	s, err := newSetting(a, o)
	if err != nil {
		return nil, err
	}
	const flightBytes = 128
	if err := memory.Check[byte](n * flightBytes); err != nil {
		return nil, err
	}
	w, err := newWorld(s, n, 0)
	if err != nil {
		return nil, err
	}
	w.seed(o.Seed, 0)
	return &Quadrotors{world: w, ended: make([]bool, n)}, nil
}

// Spec makes the drones an [rl.Environment], whose policies suit Evaluate and the export for a vehicle.
// An agent resets ended flights with a mask, so it spends no step on that.
func (q *Quadrotors) Spec() rl.Spec {
	return rl.Spec{
		Envs: len(q.ended), Observations: []rl.Observation{{Shape: []int{Observations}}},
		Low: slices.Repeat([]float32{-1}, Actions), High: slices.Repeat([]float32{1}, Actions),
		Metadata: Metadata(q.world.airframe),
	}
}

// Seed seeds all random draws from now on.
func (q *Quadrotors) Seed(seed uint64) { q.world.seed(seed, 0) }

func checkRows[T any](name string, array []T, rows, width int) error {
	if len(array) != rows*width {
		return fault.New(rltools.ErrShape, "%s: expected %d rows of %d, got %d numbers", name, rows, width, len(array))
	}
	return nil
}

func (q *Quadrotors) checkBegun() error {
	if !q.begun {
		return fault.New(rltools.ErrCallOrder, "reset all the drones first")
	}
	return nil
}

// Reset begins a new flight for the drones where mask is set, or for all if it is nil, and writes every observation.
// The other drones fly on as if it had not been called.
func (q *Quadrotors) Reset(observations []float32, mask []bool) error {
	err := checkRows("observations", observations, len(q.ended), Observations)
	if mask != nil {
		err = cmp.Or(err, checkRows("mask", mask, len(q.ended), 1), q.checkBegun())
	}
	if err != nil {
		return err
	}
	defer subnormal.Flush().Restore() // as in Step, so that the other drones' observations stay exactly the same
	for i := range q.ended {
		if mask == nil || mask[i] {
			q.world.begin(i, nil)
			q.ended[i] = false
		}
	}
	q.begun = true
	q.world.Observe(observations)
	return nil
}

// SetStates is Reset for all drones, with given starts in the air.
func (q *Quadrotors) SetStates(states []float64, observations []float32) error {
	n := len(q.ended)
	if err := cmp.Or(checkRows("state", states, n, StateSize), checkRows("observations", observations, n, Observations)); err != nil {
		return err
	}
	body := func(i int) (b sim.Body) {
		copy(sim.Numbers(&b), states[i*StateSize:])
		return b
	}
	for i := range n {
		switch b := body(i); {
		case !(floats.Norm(sim.Numbers(&b), 2) <= 2*farthest && floats.Norm(b.Rates[:], 2) <= 35):
			return badOption("state: row %d: expected finite numbers, within %d m and 35 rad/s, got %v", i, farthest, sim.Numbers(&b))
		case math.Abs(floats.Norm(b.Attitude[:], 2)-1) > 1e-3:
			return badOption("state: row %d: expected a unit quaternion in columns 6 to 9, got %v", i, b.Attitude)
		case floats.Min(b.Rotors[:]) < 0 || floats.Max(b.Rotors[:]) > 1:
			return badOption("state: row %d: expected rotor speeds from 0 to 1, got %v", i, b.Rotors)
		}
	}
	for i := range n {
		q.world.begin(i, new(body(i)))
	}
	clear(q.ended)
	q.begun = true
	q.world.Observe(observations)
	return nil
}

// Step flies for 10 ms. Actions are clamped to ±1. A reward is 1/(1 + cost). A flight terminates when
// its drone crashes, spins at 35 rad/s or is 4 m from its target, and is truncated after Options.Seconds.
func (q *Quadrotors) Step(actions, observations, rewards []float32, terminated, truncated []bool) error {
	n, w := len(q.ended), q.world
	if err := cmp.Or(q.checkBegun(), checkRows("actions", actions, n, Actions), checkRows("observations", observations, n, Observations),
		checkRows("rewards", rewards, n, 1), checkRows("terminated", terminated, n, 1), checkRows("truncated", truncated, n, 1)); err != nil {
		return err
	}
	for i, action := range actions {
		if math.IsNaN(float64(action)) {
			return fault.New(rltools.ErrNotFinite, "actions: drone %d has a NaN", i/Actions)
		}
	}
	defer subnormal.Flush().Restore()
	w.step(actions)
	limit := inSteps(w.Seconds)
	for i, ended := range q.ended {
		if ended {
			w.begin(i, nil)
			rewards[i], terminated[i], truncated[i] = 0, false, false
		} else {
			cost, _, alive := w.Outcome(i)
			rewards[i], terminated[i], truncated[i] = float32(1/(1+max(cost, 0))), !alive, alive && w.Age(i) >= limit
		}
		q.ended[i] = terminated[i] || truncated[i]
	}
	w.Observe(observations)
	return nil
}

// States writes each drone's true state.
func (q *Quadrotors) States(dst []float64) error { return report(q, dst, StateSize, q.world.Body) }

// Targets writes each drone's target.
func (q *Quadrotors) Targets(dst []float64) error { return report(q, dst, TargetSize, q.world.Target) }

func report[R any](q *Quadrotors, dst []float64, width int, read func(drone int) R) error {
	if err := cmp.Or(q.checkBegun(), checkRows("dst", dst, len(q.ended), width)); err != nil {
		return err
	}
	for i := range q.ended {
		copy(dst[i*width:], sim.Numbers(new(read(i))))
	}
	return nil
}
