package flight

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
	"unicode/utf8"
)

// The limits are wide enough for any real quadrotor, and narrow enough to catch a wrong unit.
const (
	maxNameBytes                         = 256
	minMass, maxMass                     = 0.002, 200
	minThrustToWeight, maxThrustToWeight = 1.1, 30
	minLag, maxLag                       = 0.005, 0.9
	maxDrag                              = 5
	// maxActionDelay limits an airframe's delay plus what its ranges add.
	maxActionDelay = 0.1

	// The rotors' distance from the centre, divided by the cube root of the mass, is usually 0.1 to 0.3.
	minArm, maxArm = 0.01, 2.5
	// The radius of gyration, divided by the rotors' distance, is usually about 0.5.
	minGyration, maxGyration = 0.03, 5
	// The torque for each newton, divided by the rotors' distance, is usually 0.05 to 0.5.
	minTorque, maxTorque = 0.002, 2
)

// Check returns an error if the airframe cannot fly, or is not in SI units. The error matches
// rltools.ErrArgument, and names the key and the reason.
func (a Airframe) Check() error {
	if len(a.Name) > maxNameBytes || !utf8.ValidString(a.Name) {
		return keyError("name", "expected at most %d bytes of UTF-8, got %.40q", maxNameBytes, a.Name)
	}
	// Each check relies on those before it, so only the first error is reported.
	for _, check := range []func() error{a.checkFinite, a.checkCurve, a.checkLift, a.checkSizes, a.checkMotors, a.checkControl, a.checkRanges} {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

func (a Airframe) checkFinite() error {
	for key, field := range keyedFields(&a) {
		if !allFinite(field) {
			return keyError(key, "expected finite numbers, got %s", tomlValue(field))
		}
	}
	return nil
}

func allFinite(v reflect.Value) bool {
	if v.Kind() == reflect.Array {
		for i := range v.Len() {
			if !allFinite(v.Index(i)) {
				return false
			}
		}
	}
	return !v.CanFloat() || finite(v.Float())
}

func (a Airframe) checkCurve() error {
	idle, full := a.thrustAt(0), a.thrustAt(1)
	if !(full > max(idle, 0)) {
		return keyError("thrust", "c0 + c1 r + c2 r² must rise with r, but goes from %.3g N at r = 0 to %.3g N at r = 1", idle, full)
	}
	// A fitted curve may dip a little near 0, or level off near 1.
	if turn := -a.Thrust[1] / (2 * a.Thrust[2]); turn > 0 && turn < 1 {
		if extreme := a.thrustAt(turn); extreme < idle-0.1*full || extreme > 1.01*full {
			return keyError("thrust", "c0 + c1 r + c2 r² must rise with r, but goes from %.3g N to %.3g N at r = %.2f, and then to %.3g N at r = 1",
				idle, extreme, turn, full)
		}
	}
	if idle < -0.5*full {
		return keyError("thrust", "c0 is the thrust at r = 0 and should be near 0, but is %.3g N, against %.3g N at r = 1", idle, full)
	}
	return nil
}

func (a Airframe) checkLift() error {
	ratio, full, weight := a.ThrustToWeight(), a.thrustAt(1), a.Mass*Gravity
	switch {
	case a.Mass > 1000*minMass && ratio < maxThrustToWeight/1000.0 && 1000*ratio >= minThrustToWeight:
		return keyError("mass", "%v kg is far more than the rotors can lift; if that is grams, write %.6g", a.Mass, a.Mass/1000)
	case a.Mass < minMass || a.Mass > maxMass:
		return keyError("mass", "expected %v to %v kg (not grams), got %v", minMass, maxMass, a.Mass)
	case ratio < minThrustToWeight:
		return keyError("thrust", "the drone cannot lift itself with thrust to spare: four rotors give %.3g N at r = 1, which is %.3g times the weight "+
			"of its mass of %v kg, and it needs %v times; thrust is in newtons, for r from 0 to 1", Actions*full, ratio, a.Mass, minThrustToWeight)
	case ratio > maxThrustToWeight:
		return keyError("thrust", "four rotors give %.3g N at r = 1, which is %.0f times the weight of a mass of %v kg, and the most is %v times; "+
			"thrust is for one rotor, in newtons (not grams, which are 0.00981 N each)", Actions*full, ratio, a.Mass, maxThrustToWeight)
	case Actions*a.thrustAt(0) > 0.9*weight:
		return keyError("thrust", "the drone could not descend: four rotors give %.3g N at r = 0, and it weighs %.3g N; the order is [c0, c1, c2]",
			Actions*a.thrustAt(0), weight)
	}
	return nil
}

// rotorReach returns the distance of the farthest rotor.
func (a Airframe) rotorReach() (reach float64) {
	for _, rotor := range a.Rotors {
		reach = max(reach, math.Hypot(rotor[0], rotor[1]))
	}
	return reach
}

// checkSizes finds wrong units by comparing the lengths that the keys imply.
func (a Airframe) checkSizes() error {
	arm, scale := a.rotorReach(), math.Cbrt(a.Mass)
	if arm > maxArm*scale {
		return keyError("rotors", "a rotor is %.3g m from the centre, too far for a mass of %v kg; write metres, not millimetres or centimetres", arm, a.Mass)
	} else if arm < minArm*scale {
		return keyError("rotors", "all are within %.3g m of the centre, too close to control roll and pitch; write each one's x and y in metres", arm)
	}
	for i, inertia := range a.Inertia {
		gyration, usual := math.Sqrt(inertia/a.Mass)/arm, a.Mass*arm*arm/4
		reason := fmt.Sprintf("a mass of %v kg with rotors %.3g m from the centre has about %.1g kg m²", a.Mass, arm, usual)
		switch {
		case inertia <= 0:
			return keyError("inertia", "expected positive numbers, got %v about %c; %s", inertia, "xyz"[i], reason)
		case gyration < minGyration:
			return keyError("inertia", "%v about %c is too small: %s", inertia, "xyz"[i], reason)
		case gyration > maxGyration:
			return keyError("inertia", "%v about %c is too large: %s; 1 g cm² is 1e-7 kg m², and 1 kg mm² is 1e-6", inertia, "xyz"[i], reason)
		}
	}
	switch {
	case a.Torque < 0:
		return keyError("torque", "expected a positive number, got %v; spin holds the signs", a.Torque)
	case a.Torque < minTorque*arm:
		return keyError("torque", "with %v the drone cannot control yaw; it is the yaw torque in N m for each newton of thrust, about %.1g at this size",
			a.Torque, arm/8)
	case a.Torque > maxTorque*arm:
		return keyError("torque", "%v is too large for rotors %.3g m from the centre, which have about %.1g; write metres, not millimetres or centimetres",
			a.Torque, arm, arm/8)
	}
	return nil
}

func (a Airframe) checkMotors() error {
	if !slices.Contains([]string{"", "force", "pwm", "speed"}, a.Command) {
		return keyError("command", "expected %s, got %.40q", expectedValues["command"], a.Command)
	}
	if a.DeadZone >= a.HoverCommand() && a.DeadZone < 1 {
		return keyError("dead_zone", "the motors stop below %v, but the drone hovers at a command of %.3g", a.DeadZone, a.HoverCommand())
	}
	const seconds = " s (not milliseconds)"
	return cmp.Or(
		checkBetween("lag", a.Lag[0], minLag, maxLag, seconds),
		checkBetween("lag", a.Lag[1], minLag, maxLag, seconds),
		checkBetween("drag", a.Drag, 0, maxDrag, " in 1/s"),
		checkBetween("delay", a.Delay, 0, maxActionDelay, seconds),
		checkBetween("dead_zone", a.DeadZone, 0, 0.9, " of the full command (not percent or PWM)"),
	)
}

func checkBetween(key string, value, least, most float64, unit string) error {
	if !(value >= least && value <= most) {
		return keyError(key, "expected %v to %v%s, got %v", least, most, unit, value)
	}
	return nil
}

// checkControl reports rotors that cannot hold the drone level and still, and steer it about each axis from there.
func (a Airframe) checkControl() error {
	var plus, minus []int
	for i, spin := range a.Spin {
		switch spin {
		case 1:
			plus = append(plus, i)
		case -1:
			minus = append(minus, i)
		default:
			return keyError("spin", "expected 1 or -1 for each rotor, got %v", spin)
		}
	}
	if len(plus) != len(minus) {
		return keyError("spin", "the drone cannot control yaw unless two rotors have 1 and two have -1, got %s", shownValue(a.Spin))
	}
	if !a.rotorsSurroundCentre() {
		return keyError("rotors", "the drone cannot control roll and pitch unless the rotors surround the centre of mass, "+
			"from which x and y are measured; check the signs in %s", shownValue(a.Rotors))
	}

	// Without a yaw torque, each pair of rotors with the same spin carries half the weight, at some point on the line
	// between its two rotors. The drone is level if those points are opposite: p + t dp = -(m + u dm).
	p, m := a.Rotors[plus[0]], a.Rotors[minus[0]]
	dp := [2]float64{a.Rotors[plus[1]][0] - p[0], a.Rotors[plus[1]][1] - p[1]}
	dm := [2]float64{a.Rotors[minus[1]][0] - m[0], a.Rotors[minus[1]][1] - m[1]}
	cross := func(a, b [2]float64) float64 { return a[0]*b[1] - a[1]*b[0] }
	determinant, arm := cross(dp, dm), a.rotorReach()
	if math.Abs(determinant) < 0.2*arm*arm { // A square has 4.
		return keyError("spin", "the drone cannot control yaw separately from roll and pitch, because rotors that spin alike are on the same side; "+
			"they belong diagonally opposite, so check that spin and rotors are in the same order")
	}
	sum := [2]float64{p[0] + m[0], p[1] + m[1]}
	t, u := cross(dm, sum)/determinant, cross(sum, dp)/determinant
	shares := []float64{(1 - t) / 2, t / 2, (1 - u) / 2, u / 2}
	for i, rotor := range slices.Concat(plus, minus) {
		least, most := max(a.thrustAt(a.DeadZone), 0.02*a.Mass*Gravity), a.thrustAt(1)/1.02
		if needed := shares[i] * a.Mass * Gravity; needed < least || needed > most {
			return keyError("rotors", "the drone cannot hover level: the rotor at %s would have to give %.3g N, and can steer only between %.3g and %.3g N; "+
				"check that x and y are measured from the centre of mass, and that rotors with the same spin are diagonally opposite",
				shownValue(a.Rotors[rotor]), needed, least, most)
		}
	}
	return nil
}

// rotorsSurroundCentre reports whether, seen from the centre of mass, no gap between rotors is nearly half a turn.
func (a Airframe) rotorsSurroundCentre() bool {
	var angles []float64
	for _, rotor := range a.Rotors {
		angles = append(angles, math.Atan2(rotor[1], rotor[0]))
	}
	slices.Sort(angles)
	previous := angles[len(angles)-1] - 2*math.Pi
	for _, angle := range angles {
		if angle-previous > 0.95*math.Pi {
			return false
		}
		previous = angle
	}
	return true
}

type rangeLimit struct {
	least, most float64
	unit        string
}

var (
	factorLimit  = rangeLimit{0.1, 10, " times the airframe's value"}
	secondsLimit = rangeLimit{0, LongestDelay, " s (not milliseconds)"}

	rangeLimits = map[string]rangeLimit{
		"mass": factorLimit, "inertia": factorLimit, "thrust": factorLimit, "torque": factorLimit,
		"lag": factorLimit, "falling_lag": factorLimit, "rotor": factorLimit,
		"curve":         {-1, 1, " of the full thrust"},
		"off_centre":    {0, 0.5, " of the rotors' distance"},
		"sag":           {0, 0.5, " of the thrust (not percent)"},
		"drag":          {0, maxDrag, " in 1/s"},
		"delay":         {0, maxActionDelay, secondsLimit.unit},
		"dead_zone":     {0, 0.5, " of the full command (not percent)"},
		"fix_delay":     secondsLimit,
		"fix_interval":  {0, LongestDelay, " s (not milliseconds or Hz)"},
		"noise":         {0, 20, " times the usual noise"},
		"gyro_bias":     {0, 0.5, " rad/s (not degrees)"},
		"attitude_bias": {0, 0.3, " radians (not degrees)"},
		"wind":          {0, 10, " m/s²"},
		"gust":          {0, 10, " m/s²"},
	}
)

func (a Airframe) checkRanges() error {
	r := a.Ranges
	for key, field := range keyedFields(&r) {
		ends, limit := field.Interface().(Range), cmp.Or(rangeLimits[key], rangeLimit{most: 100})
		for _, end := range ends {
			if err := checkBetween("ranges."+key, end, limit.least, limit.most, limit.unit); err != nil {
				return err
			}
		}
		if ends[0] > ends[1] {
			return keyError("ranges."+key, "expected the minimum and then the maximum, got %s", tomlValue(field))
		}
	}
	const rounding = 1e-9
	if a.Delay+r.Delay[1] > maxActionDelay+rounding {
		return keyError("ranges.delay", "it adds up to %v s to the delay of %v s, and together they may be at most %v s; lower one of them",
			r.Delay[1], a.Delay, maxActionDelay)
	}
	if r.FixDelay[1]+r.FixInterval[1] > LongestDelay+rounding {
		return keyError("ranges.fix_delay", "%v s and a fix_interval of %v s may together be at most %v s; lower one of them",
			r.FixDelay[1], r.FixInterval[1], LongestDelay)
	}
	if best := a.ThrustToWeight() * r.Thrust[1] * r.Rotor[1] * (1 - r.Sag[0]) / r.Mass[0]; best <= 1 && !a.Any {
		return keyError("ranges", "no drone within them can lift itself: the best has %.3g times its weight in thrust; "+
			"mass, thrust and rotor multiply the airframe's values", best)
	}
	return nil
}
