package flight

import (
	"math"
	"reflect"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
)

// Tasks says how often each kind of flight is drawn.
type Tasks struct {
	// The relative frequencies of the kinds of target: a fixed point, a point that jumps, a smooth
	// random path, and Options.Path, which counts only if there is one.
	Hover  float64 `json:"hover"`
	Steps  float64 `json:"steps"`
	Curves float64 `json:"curves"`
	Path   float64 `json:"path"`
	// Takeoff is the fraction of flights that start on the ground with the rotors at rest, and Upset the
	// fraction that start tilted by about 90°. In the others the policy takes over a drone in mid-air.
	Takeoff float64 `json:"takeoff"`
	Upset   float64 `json:"upset"`
	// Dive applies to drones with little thrust and slow motors. It is the fraction of their flights that start low,
	// falling and tilted. Such starts are otherwise rare, and are the ones in which drones get lost.
	Dive float64 `json:"dive"`
}

// Costs holds the weights of the terms in a step's cost.
type Costs struct {
	// Position, Velocity and Rates weight the norms of those errors, which are smoothed near zero.
	// Position counts 2.5 times for a fixed target.
	Position float64 `json:"position"`
	Velocity float64 `json:"velocity"`
	Rates    float64 `json:"rates"`
	// ActionChange weights the squared change of the action, which keeps the motor commands smooth.
	ActionChange float64 `json:"action_change"`
	// Heading weights the square of the quaternion's z, and Tilt one minus the cosine of the tilt.
	Heading float64 `json:"heading"`
	Tilt    float64 `json:"tilt"`
	// Sinking weights each metre beyond 0.3 m below the target, where there may be a floor.
	Sinking float64 `json:"sinking"`
	// Straying weights each metre beyond 0.8 m from a target that does not jump.
	Straying float64 `json:"straying"`
}

// Options says what simulated drones are asked to do. Start from DefaultOptions.
type Options struct {
	Seed  uint64 `json:"seed"`
	Tasks Tasks  `json:"tasks"`
	Costs Costs  `json:"costs"`
	// Path holds rows of t, x, y and z. The target follows a spline through them, and stays at the last.
	Path [][4]float64 `json:"path"`
	// Seconds is the length of a flight; in training, the mean length.
	Seconds float64 `json:"seconds"`
}

// DefaultOptions returns the settings that training was tuned with.
func DefaultOptions() Options {
	return Options{
		Tasks:   Tasks{Hover: 0.25, Steps: 0.06, Curves: 0.6, Path: 0.5, Takeoff: 0.08, Upset: 0.06, Dive: 0.6},
		Costs:   Costs{Position: 1, Velocity: 0.15, Rates: 0.05, ActionChange: 0.3, Heading: 0.5, Tilt: 0.3, Sinking: 2, Straying: 3},
		Seconds: 5,
	}
}

const longestFlight, largestWeight = 3600, 1e6

func (o *Options) check() error {
	for _, group := range []struct {
		name    string
		weights any
	}{{"tasks", o.Tasks}, {"costs", o.Costs}} {
		for field, value := range reflect.ValueOf(group.weights).Fields() {
			if x := value.Float(); !(x >= 0 && x <= largestWeight) {
				return badOption("%s: %s: expected a number from 0 to %g, got %v", group.name, field.Tag.Get("json"), largestWeight, x)
			}
		}
	}
	if o.Path == nil {
		o.Tasks.Path = 0
	}
	switch t := o.Tasks; {
	case t.Hover+t.Steps+t.Curves+t.Path == 0:
		return badOption("tasks: hover, steps and curves are all 0, and there is no path to fly")
	case o.Path != nil && t.Path == 0:
		return badOption("tasks: path is 0, so the path that was given would never be flown")
	case t.Takeoff+t.Upset > 1:
		return badOption("tasks: takeoff and upset are shares of all flights, and add up to %g", t.Takeoff+t.Upset)
	case t.Dive > 1:
		return badOption("tasks: dive is a share, so at most 1; got %g", t.Dive)
	case !(o.Seconds >= dt && o.Seconds <= longestFlight):
		return badOption("seconds: expected %g to %d, got %v", dt, longestFlight, o.Seconds)
	}
	return nil
}

func badOption(format string, args ...any) error {
	return fault.New(rltools.ErrArgument, format, args...)
}

func inSteps(seconds float64) int { return int(math.Round(seconds * Rate)) }
