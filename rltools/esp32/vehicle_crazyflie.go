package esp32

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/csyntax"
	"hyperdrone/rltools/flight"
)

const crazyflieChip = "cortex-m4f"

// crazyflieRoom is what the Crazyflie's firmware leaves free. Reports of its RAM run from 29 to 37 KiB.
var crazyflieRoom = chip{"the Crazyflie's firmware", 29 * kibibyte, 707 * kibibyte, 0, codeCondition}

// controllerRAM bounds the controller's own variables and its table of parameters.
const controllerRAM = 192

// The places of M1 to M4, and the signs of their yaw torques.
var (
	crazyflieCorners = []string{"front right", "back right", "back left", "front left"}
	crazyflieSpin    = []float64{-1, 1, -1, 1}
)

// leastThrustShare is how much of the airframe's full thrust the firmware must be able to command. A curve that
// was fitted to PWM reaches beyond the firmware's limit. Stock motors have 2/3 of the next stronger ones' thrust.
const leastThrustShare = 0.7

// crazyfliePage is the data for the controller's template.
type crazyfliePage struct {
	Any                          bool
	Order, DeadZone, LeastThrust string
	Thrust                       [3]string
}

// firmwareHeaders are those that the controller includes. A header of the same name beside it would hide one.
var firmwareHeaders = []string{"controller", "controller_pid", "log", "param", "platform_defaults", "stabilizer_types"}

func newCrazyfliePage(a flight.Airframe, name string) (*crazyfliePage, error) {
	if header := strings.ToLower(name); slices.Contains(firmwareHeaders, header) {
		return nil, fault.New(rltools.ErrArgument, "the name %q would hide the firmware's own %s.h; choose another", name, header)
	}
	full := a.Thrust[0] + a.Thrust[1] + a.Thrust[2]
	if !a.Any {
		if err := checkIsCrazyflie(a, full); err != nil {
			return nil, err
		}
	}
	var order [flight.Actions]int
	for motor, where := range crazyflieCorners {
		i := slices.IndexFunc(a.Rotors[:], func(at [2]float64) bool { return corner(at) == where })
		if i < 0 {
			return nil, notCrazyflie("it has no rotor at the %s", where)
		}
		if a.Spin[i]*crazyflieSpin[motor] < 0 {
			return nil, notCrazyflie("its %s rotor has the spin %+g, and M%d has %+g", where, a.Spin[i], motor+1, crazyflieSpin[motor])
		}
		order[motor] = i
	}
	page := &crazyfliePage{
		Any: a.Any, Order: fmt.Sprintf("%d, %d, %d, %d", order[0], order[1], order[2], order[3]),
		LeastThrust: csyntax.Literal(float32(max(leastThrustShare*full, 1.1*a.Mass*flight.Gravity/flight.Actions))),
	}
	for i, c := range a.Thrust {
		page.Thrust[i] = csyntax.Literal(float32(c))
	}
	if a.DeadZone > 0 {
		page.DeadZone = csyntax.Literal(float32(a.DeadZone))
	}
	return page, nil
}

// checkIsCrazyflie accepts every Crazyflie 2, brushed or brushless, with decks and with errors of measurement.
func checkIsCrazyflie(a flight.Airframe, fullThrust float64) error {
	if a.Mass < 0.02 || a.Mass > 0.08 {
		return notCrazyflie("its mass is %g kg, outside 0.02 to 0.08", a.Mass)
	}
	for _, at := range a.Rotors {
		if arm := math.Hypot(at[0], at[1]); arm < 0.035 || arm > 0.06 {
			return notCrazyflie("it has a rotor %.3g m from the centre, outside 0.035 to 0.06", arm)
		}
	}
	if fullThrust < 0.08 || fullThrust > 0.35 {
		return notCrazyflie("a rotor's full thrust is %.3g N, outside 0.08 to 0.35", fullThrust)
	}
	return nil
}

func notCrazyflie(format string, args ...any) error {
	return fault.New(rltools.ErrArgument, `the airframe that the policy was trained for is no Crazyflie: %s. `+
		`Train one for your Crazyflie, or export this one for the vehicle "generic"`, fmt.Sprintf(format, args...))
}
