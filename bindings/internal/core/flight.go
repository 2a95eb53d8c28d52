package core

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unsafe"

	"hyperdrone/bindings/internal/bridge"
	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/flight"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

// holdExclusive is hold for a simulation.
func holdExclusive(into int64, name string, object any) {
	_, _ = hold(into, 0)(&bridge.Exclusive{Object: object, Name: name}, nil)
}

// withLock is like with, for a simulation, which one thread uses at a time.
func withLock[T, R any](handle int64, f func(T) (R, error)) (R, error) {
	return with(handle, func(e *bridge.Exclusive) (R, error) {
		e.Lock()
		defer e.Unlock()
		return f(e.Object.(T))
	})
}

// scenario is what all simulations are made from.
type scenario struct {
	Airframe flight.Airframe    `json:"airframe"`
	Seed     uint64             `json:"seed"`
	Tasks    map[string]float64 `json:"tasks"`
	Costs    map[string]float64 `json:"costs"`
	Path     lent               `json:"path"`
	Seconds  *float64           `json:"seconds"`
}

// path is a copy, since a simulation outlives the call.
func (s *scenario) path() [][4]float64 {
	return slices.Clone(at[[4]float64](int64(s.Path.Address), int64(s.Path.Size)/int64(unsafe.Sizeof([4]float64{}))))
}

func (s *scenario) apply(o *flight.Options) error {
	o.Seed, o.Path = s.Seed, s.path()
	if s.Seconds != nil {
		o.Seconds = *s.Seconds
	}
	if err := override("tasks", &o.Tasks, s.Tasks); err != nil {
		return err
	}
	return override("costs", &o.Costs, s.Costs)
}

// override changes some fields of a struct of numbers, by their exact JSON names.
func override(name string, numbers any, changes map[string]float64) error {
	var fields map[string]float64
	if err := recode(numbers, &fields); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		if _, known := fields[key]; !known {
			keys := strings.Join(slices.Sorted(maps.Keys(fields)), ", ")
			return fault.New(rltools.ErrArgument, "%s: unknown key %q; the keys are %s", name, key, keys)
		}
	}
	return recode(changes, numbers)
}

func recode(from, to any) error {
	text, err := encode(from)
	if err != nil {
		return err
	}
	return decode(text, to)
}

// NewQuadrotors makes n drones.
func NewQuadrotors(into, n int64, request string) (_ bool, err error) {
	defer bridge.Guard(&err)
	var r struct {
		scenario
		Extras bool `json:"extras"`
	}
	if err := decode(request, &r); err != nil {
		return false, err
	}
	options := flight.DefaultOptions()
	if !r.Extras {
		options.Tasks = flight.Tasks{Hover: 1}
	}
	if err := r.apply(&options); err != nil {
		return false, err
	}
	q, err := flight.NewQuadrotors(r.Airframe, int(n), options)
	if err == nil {
		holdExclusive(into, "a Quadrotors environment", q)
	}
	return true, err
}

// QuadrotorTargets writes the drones' targets.
func QuadrotorTargets(handle, n, targetSize, targets int64) (bool, error) {
	return withLock(handle, func(q *flight.Quadrotors) (bool, error) {
		return true, q.Targets(at[float64](targets, n*targetSize))
	})
}

// NewFlightTrainer makes a trainer. from is 0 or the handle of a policy to continue from.
func NewFlightTrainer(into, from int64, request string) (_ bool, err error) {
	defer bridge.Guard(&err)
	var r struct {
		scenario
		PX4     bool             `json:"px4"`
		Network *json.RawMessage `json:"network"`
		Options json.RawMessage  `json:"options"`
	}
	if err := decode(request, &r); err != nil {
		return false, err
	}
	options := flight.DefaultTrainOptions()
	if r.PX4 {
		options = flight.DefaultPX4Options()
	}
	if err := cmp.Or(decode(string(r.Options), &options), r.apply(&options.Options)); err != nil {
		return false, err
	}
	if r.Network != nil {
		if options.Network, err = layers.Unmarshal(*r.Network); err != nil {
			return false, err
		}
	}
	if from != 0 {
		if options.From, err = bridge.Get[*model.Model](from); err != nil {
			return false, err
		}
	}
	t, err := flight.NewTrainer(r.Airframe, options)
	if err == nil {
		holdExclusive(into, "a flight trainer", t)
	}
	return true, err
}

// StepFlightTrainer does one iteration and returns the progress.
func StepFlightTrainer(handle int64) (string, error) {
	return withLock(handle, func(t *flight.Trainer) (string, error) {
		progress, err := t.Step()
		if err != nil {
			return "", err
		}
		return encode(progress)
	})
}

// FlightTrainerDone reports whether a trainer has done all its iterations.
func FlightTrainerDone(handle int64) (bool, error) {
	return withLock(handle, func(t *flight.Trainer) (bool, error) { return t.Done(), nil })
}

// FlightTrainerPolicy copies a trainer's policy.
func FlightTrainerPolicy(into, handle int64) (bool, error) {
	return withLock(handle, func(t *flight.Trainer) (bool, error) { return hold(into, 0)(t.Policy()) })
}

// CheckFlightPolicy refuses a model that lacks a flight policy's interface.
func CheckFlightPolicy(handle int64) (bool, error) {
	return with(handle, func(m *model.Model) (bool, error) { return true, flight.CheckPolicy(m) })
}

// NewFlightTest makes a flight test and returns its number of drones.
func NewFlightTest(into int64, request string) (_ int64, err error) {
	defer bridge.Guard(&err)
	var r struct {
		scenario
		Options flight.TestOptions `json:"options"`
	}
	if err := decode(request, &r); err != nil {
		return 0, err
	}
	r.Options.Seed, r.Options.Path = r.Seed, r.path()
	t, err := flight.NewTest(r.Airframe, r.Options)
	if err != nil {
		return 0, err
	}
	holdExclusive(into, "a flight test", t)
	return int64(t.Drones()), nil
}

// ObserveFlightTest writes what each drone sees, or returns false if the test is over.
func ObserveFlightTest(handle, observations int64) (bool, error) {
	return withLock(handle, func(t *flight.Test) (bool, error) {
		if t.Done() {
			return false, nil
		}
		return true, t.Observe(at[float32](observations, int64(t.Drones())*flight.Observations))
	})
}

// StepFlightTest advances each drone.
func StepFlightTest(handle, actions int64) (bool, error) {
	return withLock(handle, func(t *flight.Test) (bool, error) {
		return true, t.Step(at[float32](actions, int64(t.Drones())*flight.Actions))
	})
}

// FlightTestReport returns a test's report, its table, and the steps of each case.
func FlightTestReport(handle int64) (string, error) {
	return withLock(handle, func(t *flight.Test) (string, error) {
		report := t.Report()
		steps := make([]int, len(report.Cases))
		for c := range steps {
			steps[c], _, _ = t.Track(c)
		}
		return encode(map[string]any{"report": report, "text": report.String(), "steps": steps})
	})
}

// FlightTestTrack writes a case's positions and targets to arrays of count numbers each.
func FlightTestTrack(handle, c, count, positions, targets int64) (bool, error) {
	return withLock(handle, func(t *flight.Test) (bool, error) {
		_, flown, wanted := t.Track(int(c))
		copy(at[float32](positions, count), flown)
		copy(at[float32](targets, count), wanted)
		return true, nil
	})
}
