package esp32

import (
	"fmt"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/csyntax"
	"hyperdrone/rltools/esp32/internal/emit"
	"hyperdrone/rltools/flight"
	"hyperdrone/rltools/model"
)

const genericVehicle, crazyflieVehicle = "generic", "crazyflie"

var vehicles = []string{genericVehicle, crazyflieVehicle}

// flightPage is the data for a vehicle's templates.
type flightPage struct {
	Rate                         int
	PositionClamp, VelocityClamp string
	Kernels                      []string
	// Motors holds the lines of the header's comment that say which command is which.
	Motors    []string
	Crazyflie *crazyfliePage
}

// newFlightPage refuses a model that cannot fly the vehicle. It returns nil for an export without one.
func newFlightPage(m *model.Model, metadata rltools.Metadata, vehicle, name string) (*flightPage, error) {
	if vehicle == "" {
		return nil, nil
	}
	if err := checkFlightInterface(m, metadata); err != nil {
		return nil, err
	}
	var kernels emit.Kernels
	kernels.Use("all_finite")
	page := &flightPage{
		Rate: flight.Rate, PositionClamp: csyntax.Literal(flight.PositionClamp), VelocityClamp: csyntax.Literal(flight.VelocityClamp),
		Kernels: kernels.Sources,
	}
	airframe, err := trainedAirframe(metadata)
	if err != nil {
		page.Motors = []string{
			"The policy does not state its airframe. The commands have the order and the meaning that they had in training.",
			"RAPTOR's order is front right, back right, back left, front left.",
		}
	} else {
		page.Motors = describeMotors(airframe)
	}
	if vehicle != crazyflieVehicle {
		return page, nil
	}
	if err != nil {
		return nil, err
	}
	page.Crazyflie, err = newCrazyfliePage(airframe, name)
	return page, err
}

func trainedAirframe(metadata rltools.Metadata) (flight.Airframe, error) {
	text, stated := metadata.Notes["airframe"]
	if !stated {
		return flight.Airframe{}, fault.New(rltools.ErrArgument, `the policy does not state its airframe, so the order of its motors and `+
			`their thrust are unknown. Put the airframe's TOML in the note "airframe" of its metadata. For a policy that adapts to `+
			`any drone and has RAPTOR's order, such as RAPTOR, that is model.metadata = hd.Metadata(notes={"airframe": "base = 'any'"})`)
	}
	airframe, err := flight.Parse([]byte(text))
	if err != nil {
		return flight.Airframe{}, fault.New(rltools.ErrArgument, `the policy's note "airframe" is not an airframe: %v`, err)
	}
	return airframe, nil
}

func describeMotors(a flight.Airframe) (lines []string) {
	for i, at := range a.Rotors {
		lines = append(lines, fmt.Sprintf("    motors[%d]: %s, turning %s seen from above", i, corner(at), turning(a.Spin[i])))
	}
	if a.Any {
		return append(lines, "", "The policy adapts to its motors: a command may set a rotor's speed or its force.")
	}
	lines = append(lines, "", fmt.Sprintf("In training, a command r gave %.4g %+.4g r %+.4g r^2 newtons.", a.Thrust[0], a.Thrust[1], a.Thrust[2]))
	if meaning, stated := commandMeanings[a.Command]; stated {
		lines = append(lines, "A command is "+meaning+". If your motors take something else, convert it by that curve.")
	}
	return lines
}

var commandMeanings = map[string]string{
	"force": "a force",
	"pwm":   "PWM, after any battery compensation",
	"speed": "a throttle for the rotor's speed",
}

// corner names a rotor's place.
func corner(at [2]float64) string {
	side := func(x float64, positive, negative string) string {
		switch {
		case x > 0:
			return positive
		case x < 0:
			return negative
		}
		return "centre"
	}
	return side(at[0], "front", "back") + " " + side(at[1], "left", "right")
}

// turning names a rotor's direction, which is opposite to its torque on the body.
func turning(spin float64) string {
	if spin > 0 {
		return "clockwise"
	}
	return "anticlockwise"
}

// ramBytes is what the vehicle's code adds to the model's state.
func (f *flightPage) ramBytes() int {
	const previousAction = 4 * flight.Actions
	if f.Crazyflie != nil {
		return previousAction + controllerRAM
	}
	return previousAction
}
