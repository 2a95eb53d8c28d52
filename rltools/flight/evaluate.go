package flight

import (
	"cmp"
	"math"
	"slices"

	"hyperdrone/internal/fault"
	"hyperdrone/internal/memory"
	"hyperdrone/internal/subnormal"
	"hyperdrone/rltools"
	"hyperdrone/rltools/flight/internal/sim"
	"hyperdrone/rltools/model"
)

// TestOptions holds the flight test's settings. The zero value is the usual test.
type TestOptions struct {
	Seed uint64 `json:"seed"`
	// Flights is the number of flights in each case: 40 if left out, or 120 with Airframe.Any. Each
	// point in the search for the limits has at most 20.
	Flights int `json:"flights"`
	// Path, as in Options, adds a case that follows it.
	Path [][4]float64 `json:"path"`
	// SkipLimits leaves out the search for the delay and the mass at which the policy fails.
	SkipLimits bool `json:"skip_limits"`
}

type task uint8

const (
	taskHover task = iota
	taskEight
	taskStep
	taskTakeoff
	taskUpset
	taskPath
)

// trial is a case of the test, or a point of the search for the limits.
type trial struct {
	name     string
	task     task
	required bool
	// delay is added to the airframe's, and mass multiplies it. Any delay brings sensor noise with it.
	delay, fixDelay, mass float64

	// Its drones are numbered from first up to first+flights. They fly for that many steps, and are scored
	// from step scoredFrom on.
	first, flights, steps, scoredFrom int
	positions, targets                []float32
}

const late = 0.02

var (
	cases = []trial{
		{name: "hover", task: taskHover, required: true},
		{name: "eight", task: taskEight, required: true},
		{name: "hover, late", task: taskHover, delay: late, required: true},
		{name: "eight, late", task: taskEight, delay: late, required: true},
		{name: "heavy, late, old fixes", task: taskEight, delay: late, fixDelay: late, mass: 1.15},
		{name: "step", task: taskStep, delay: late, required: true},
		{name: "take-off", task: taskTakeoff, delay: late, required: true},
		{name: "upset", task: taskUpset, delay: late},
	}
	delaysTried = []float64{0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 0.07, 0.08, 0.09, 0.1}
	massesTried = []float64{1.1, 1.2, 1.3, 1.4, 1.5, 1.75, 2, 2.5, 3, 4}
)

// Test is the flight test, for a policy of any kind. All its flights run side by side:
//
//	for !test.Done() {
//		test.Observe(observations)
//		policy(observations, actions)
//		test.Step(actions)
//	}
//
// It is not safe for concurrent use.
type Test struct {
	fleet *sim.Fleet[float32]
	// trials[:cases] are reported, and the others search for the limits.
	trials     []trial
	cases      int
	path       path
	scores     []score
	actions    []float32
	now, steps int
}

// score holds a flight's sums of squares.
type score struct {
	distance, activity, yawRate float64
	lost                        bool
}

// NewTest returns a test of the airframe exactly as given, ignoring its Ranges.
func NewTest(a Airframe, o TestOptions) (t *Test, err error) {
	const mostFlights = 10_000
	flights := cmp.Or(o.Flights, 40)
	if a.Any {
		flights = cmp.Or(o.Flights, 120)
	}
	if flights < 1 || flights > mostFlights {
		return nil, badOption("flights: expected 1 to %d, got %d", mostFlights, flights)
	}
	if err := a.Check(); err != nil {
		return nil, err
	}
	t = &Test{trials: slices.Clone(cases)}
	if t.path, err = newPath(o.Path); err != nil {
		return nil, err
	} else if t.path != nil {
		t.trials = append(t.trials, trial{name: "path", task: taskPath, delay: late, required: true})
	}
	if t.cases = len(t.trials); !o.SkipLimits {
		for _, delay := range delaysTried {
			t.trials = append(t.trials, trial{delay: delay})
		}
		for _, mass := range massesTried {
			t.trials = append(t.trials, trial{mass: mass})
		}
	}
	drones, err := t.plan(flights)
	if err != nil {
		return nil, err
	}
	if t.fleet, err = sim.New[float32](drones, sim.History, 0); err != nil {
		return nil, err
	}
	t.fleet.Seed(o.Seed, 0)
	t.scores, t.actions = make([]score, drones), make([]float32, drones*Actions)
	for _, tr := range t.trials {
		for i := range tr.flights {
			// The trials share their starts, so that they differ only in their conditions.
			t.begin(tr, a, tr.first+i, newSampler(^o.Seed, i))
		}
	}
	return t, nil
}

// plan gives each trial its drones and its length.
func (t *Test) plan(flights int) (drones int, err error) {
	for i := range t.trials {
		tr := &t.trials[i]
		tr.first, tr.flights, tr.steps, tr.scoredFrom = drones, min(flights, 20), 6*Rate, 3*Rate
		switch tr.task {
		case taskEight:
			tr.steps, tr.scoredFrom = 11*Rate, 11*Rate/2
		case taskStep, taskUpset:
			tr.steps, tr.scoredFrom = 8*Rate, 5*Rate
		case taskPath:
			tr.steps, tr.scoredFrom = len(t.path), 0
		}
		if i < t.cases {
			tr.flights = flights
			tracks, err := memory.Make[float32](2 * tr.steps * flights * 3)
			if err != nil {
				return 0, err
			}
			tr.positions, tr.targets = tracks[:len(tracks)/2], tracks[len(tracks)/2:]
		}
		drones, t.steps = drones+tr.flights, max(t.steps, tr.steps)
	}
	return drones, nil
}

const upsetHeight = 2

func (t *Test) begin(tr trial, a Airframe, i int, d sampler) {
	if a.Ranges = ExactRanges(); a.Any {
		a = d.member(a)
	}
	a.Mass *= cmp.Or(tr.mass, 1)
	a.Delay = math.Ceil(a.Delay*Rate-1e-6)*dt + tr.delay
	if a.Ranges.FixDelay = (Range{tr.fixDelay, tr.fixDelay}); tr.delay > 0 {
		a.Ranges.Noise = Range{1, 1}
	}
	drone, timing, hover := d.drone(a)
	drone.Reach = 1.5
	var target sim.Fix
	body := d.start(target, hover, 0.1)
	switch tr.task {
	case taskHover:
		body = d.start(target, hover, 1)
	case taskEight:
		const pace = 2 * math.Pi / 5.5
		drone.Swing, target = swing([3]float64{0.5, 0.25}, [3]float64{pace, 2 * pace}, [3]float64{})
	case taskStep:
		body.Position, drone.Reach = d.vector(2), 3
	case taskTakeoff:
		body = d.onGround(&drone, &timing, 1)
	case taskUpset:
		body.Attitude, drone.Reach = attitude(d.level(math.Pi/2), 0), reach
	case taskPath:
		target = t.path.at(0)
		body = d.start(target, hover, 0.1)
	}
	t.fleet.Start(i, drone, body, target, timing)
}

// Drones returns the number of rows in the observations and the actions.
func (t *Test) Drones() int { return len(t.scores) }

// Done reports whether all flights have ended.
func (t *Test) Done() bool { return t.now == t.steps }

// Observe writes the observations.
func (t *Test) Observe(observations []float32) error {
	if err := checkRows("observations", observations, t.Drones(), Observations); err != nil {
		return err
	}
	t.fleet.Observe(observations)
	return nil
}

// Step flies for 10 ms. Actions are clamped to ±1. A drone whose action is not finite counts as lost.
func (t *Test) Step(actions []float32) error {
	if t.Done() {
		return fault.New(rltools.ErrCallOrder, "the flight test has ended")
	}
	if err := checkRows("actions", actions, t.Drones(), Actions); err != nil {
		return err
	}
	defer subnormal.Flush().Restore()
	for _, tr := range t.trials {
		for i := tr.first * Actions; i < (tr.first+tr.flights)*Actions; i++ {
			action := max(-1, min(1, actions[i]))
			if !finite(float64(actions[i])) {
				t.fleet.Lose(i / Actions)
				action = -1
			}
			if change := float64(action - t.actions[i]); t.now >= max(1, tr.scoredFrom) && t.now < tr.steps {
				t.scores[i/Actions].activity += change * change / Actions
			}
			t.actions[i] = action
		}
	}
	t.fleet.Step(t.actions)
	for _, tr := range t.trials {
		if t.now < tr.steps {
			t.score(tr)
		}
	}
	t.now++
	return nil
}

func (t *Test) score(tr trial) {
	for flight := range tr.flights {
		i := tr.first + flight
		s := &t.scores[i]
		_, distance, alive := t.fleet.Outcome(i)
		body := t.fleet.Body(i)
		if s.lost = s.lost || !alive; t.now >= tr.scoredFrom {
			s.yawRate += body.Rates[2] * body.Rates[2]
			s.distance += distance * distance
		}
		if tr.task == taskPath {
			t.fleet.SetTarget(i, t.path.at(t.now+1))
		}
		if tr.positions == nil {
			continue
		}
		position, target := body.Position, t.fleet.Target(i).Position
		s.lost = s.lost || tr.task == taskUpset && position[2] <= -upsetHeight
		for axis, x := range position {
			if s.lost {
				x = math.NaN()
			}
			at := (t.now*tr.flights+flight)*3 + axis
			tr.positions[at], tr.targets[at] = float32(x), float32(target[axis])
		}
	}
}

// Track returns the flights of the report's case c so far, each array as [steps, flights, 3].
// A lost drone's positions are NaN. If there is no such case, there are no steps.
func (t *Test) Track(c int) (steps int, positions, targets []float32) {
	if c < 0 || c >= t.cases {
		return 0, nil, nil
	}
	tr := t.trials[c]
	steps = min(t.now, tr.steps)
	return steps, tr.positions[:steps*tr.flights*3], tr.targets[:steps*tr.flights*3]
}

// CheckPolicy returns an error unless a model has a flight policy's inputs, outputs and rate.
func CheckPolicy(m *model.Model) error {
	if m == nil {
		return badOption("expected a policy, got nil")
	}
	in, out := m.InputShapes(), m.OutputShapes()
	if len(in) != 1 || len(out) != 1 || !slices.Equal(in[0], []int{Observations}) || !slices.Equal(out[0], []int{Actions}) {
		return fault.New(rltools.ErrShape, "a flight policy maps %d observations to %d actions, but this one maps %v to %v", Observations, Actions, in, out)
	}
	if rate := m.Metadata().ControlRate; rate != 0 && rate != Rate {
		return badOption("a flight policy runs at %d Hz, but this one's metadata says %g Hz", Rate, rate)
	}
	return nil
}

// Evaluate runs the flight test on a model. Failing the test is not an error: see Report.Passed.
func Evaluate(m *model.Model, a Airframe, o TestOptions) (Report, error) {
	if err := CheckPolicy(m); err != nil {
		return Report{}, err
	}
	t, err := NewTest(a, o)
	if err != nil {
		return Report{}, err
	}
	if m, err = m.To(model.Config{Matmul: m.Config().Matmul, Capability: rltools.CapabilityForward}); err != nil {
		return Report{}, err
	}
	state, err := m.InitialState(t.Drones())
	x, y := rltools.Zeros[float32](t.Drones(), Observations), rltools.Zeros[float32](t.Drones(), Actions)
	for err == nil && !t.Done() {
		err = cmp.Or(t.Observe(x.Float32()), m.EvaluateStep(y, state, &model.PassOptions{Mode: rltools.ModeEvaluation}, x), t.Step(y.Float32()))
	}
	return t.Report(), err
}
