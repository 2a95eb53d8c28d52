package flight

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"hyperdrone/rltools/flight/internal/sim"
	"hyperdrone/rltools/flight/internal/sim/record"
)

// reach is the distance from its target at which a drone counts as lost.
const reach = 4

// setting is what the drones of a run share.
type setting struct {
	airframe Airframe
	Options
	path path
}

func newSetting(a Airframe, o Options) (s *setting, err error) {
	if err := a.Check(); err != nil {
		return nil, err
	}
	if err := o.check(); err != nil {
		return nil, err
	}
	s = &setting{airframe: a, Options: o}
	s.path, err = newPath(o.Path)
	return s, err
}

// history returns the most steps by which a signal of the airframe's drones is late.
func history(a Airframe) int {
	r := a.Ranges
	return inSteps(max(a.Delay+r.Delay[1], r.FixDelay[1]+r.FixInterval[1])) + 2
}

// world is a fleet on random flights.
type world struct {
	*setting
	*sim.Fleet[float32]
	flights []flight
}

type flight struct {
	sampler
	// jumpAt is the age at which the target next jumps, or 0.
	jumpAt int
	// A flight along the path began at its step pathStart.
	onPath    bool
	pathStart int
	// brief says that in training the flight ends with its first window.
	brief bool
}

// newWorld returns drones whose flights have not begun.
func newWorld(s *setting, drones, window int) (*world, error) {
	fleet, err := sim.New[float32](drones, history(s.airframe), window)
	if err != nil {
		return nil, err
	}
	return &world{s, fleet, make([]flight, drones)}, nil
}

// seed gives each drone its own random stream. first is the index of this world's first drone among all worlds.
func (w *world) seed(seed uint64, first int) {
	w.Seed(seed, first)
	for i := range w.flights {
		w.flights[i].sampler = newSampler(seed, first+i)
	}
}

// begin draws a new drone and its task. It starts from state, unless that is nil.
func (w *world) begin(i int, state *sim.Body) {
	f, t := &w.flights[i], w.Tasks
	*f = flight{sampler: f.sampler}
	drone, timing, hover := f.drone(w.airframe)
	drone.Reach, drone.Costs = reach, record.Costs[float64](w.Costs)

	var target sim.Fix
	var body sim.Body
	if kind := f.Float64(); kind < t.Takeoff && state == nil {
		body = f.onGround(&drone, &timing, f.between(0.2, 1.6))
	} else {
		target = w.drawTarget(f, &drone)
		body = f.start(target, hover, f.between(0, 1.3))
		if kind < t.Takeoff+t.Upset {
			body.Attitude = attitude(f.level(f.between(1, 1.9)), f.around(0.5))
		} else if kind > 1-t.Dive && sluggish(&drone) && state == nil {
			body = f.dive(&drone, target, hover)
		} else if f.chance(0.08) {
			body.Attitude = attitude(f.level(f.between(0, 0.4)), f.around(math.Pi))
		}
		for j := range body.Rotors {
			body.Rotors[j] = min(1, hover*f.between(0.92, 1.08))
		}
	}
	if state != nil {
		body = *state
		drone.Reach += floats.Distance(body.Position[:], target.Position[:], 2)
	}
	w.Start(i, drone, body, target, timing)
}

// sluggish reports whether a drone has under 1.7 times its weight in thrust, and over 0.09 s of lag.
func sluggish(drone *sim.Drone) bool {
	return 4*floats.Sum(drone.Thrust[0][:]) < 1.7*Gravity && drone.Rise < 1/0.09
}

// dive returns a start from which keeping the height matters more than braking.
func (f *flight) dive(drone *sim.Drone, target sim.Fix, hover float64) sim.Body {
	drone.Costs.Sinking, drone.Costs.Velocity, f.brief = 4*drone.Costs.Sinking, 0.3*drone.Costs.Velocity, f.chance(0.8)
	body := f.start(target, hover, 1.1)
	body.Attitude = attitude(f.level(f.between(0.3, 0.85)), f.around(0.4))
	body.Position[2], body.Velocity[2] = target.Position[2]-f.between(0, 0.6), target.Velocity[2]-f.between(0.4, 1.1)
	return body
}

func (w *world) drawTarget(f *flight, drone *sim.Drone) (target sim.Fix) {
	t := w.Tasks
	switch kind := f.between(0, t.Hover+t.Steps+t.Curves+t.Path); {
	case kind < t.Steps:
		f.jumpAt, drone.Costs.Straying = 1+f.IntN(2*Rate), 0
	case kind < t.Steps+t.Path:
		f.onPath, f.pathStart = true, f.IntN(len(w.path))
		target = w.path.at(f.pathStart)
	case kind < t.Steps+t.Path+t.Curves:
		var size, pace, phase [3]float64
		for axis, most := range [3]float64{1, 1, 0.3} {
			pace[axis], phase[axis] = f.factor(Range{0.9, 3}), f.around(math.Pi)
			// No axis asks for more than 2 m/s², which even a weak drone has to spare.
			size[axis] = f.between(0, most*min(1, 2/(pace[axis]*pace[axis])))
		}
		drone.Swing, target = swing(size, pace, phase)
	default:
		drone.Costs.Position *= 2.5 // Otherwise the errors on moving targets would hide a steady offset.
	}
	return target
}

// step advances the drones, and the targets that the simulator does not move by itself.
func (w *world) step(actions []float32) {
	w.Step(actions)
	for i := range w.flights {
		if f := &w.flights[i]; f.onPath {
			w.SetTarget(i, w.path.at(f.pathStart+w.Age(i)))
		} else if f.jumpAt == w.Age(i) {
			target, jump := w.Target(i), f.vector(f.factor(Range{0.2, 3.2}))
			floats.Add(target.Position[:], jump[:])
			w.SetTarget(i, target)
			f.jumpAt += 3*Rate + f.IntN(3*Rate)
		}
	}
}
