package flight

import "math"

// Airframe describes a quadrotor. Get one from Preset, Load or Parse, and change what you like.
type Airframe struct {
	// Name is only a label.
	Name string `json:"name"`
	// Mass is in kg, with the battery.
	Mass float64 `json:"mass"`
	// Inertia is in kg m², about x, y and z.
	Inertia [3]float64 `json:"inertia"`
	// Rotors holds each rotor's x and y from the centre of mass, in the order of the actions.
	Rotors [4][2]float64 `json:"rotors"`
	// Spin is the sign of each rotor's yaw torque.
	Spin [4]float64 `json:"spin"`
	// Thrust gives one rotor's thrust in newtons as c₀ + c₁r + c₂r². r runs from 0 to 1, and
	// follows the command with a lag.
	Thrust [3]float64 `json:"thrust"`
	// Torque is the yaw torque for each newton of thrust, in metres.
	Torque float64 `json:"torque"`
	// Lag is r's time constant in seconds, when rising and when falling.
	Lag [2]float64 `json:"lag"`

	// Drag is the deceleration for each m/s of airspeed, in 1/s.
	Drag float64 `json:"drag"`
	// Delay is the time in seconds that an action takes to reach the motors.
	Delay float64 `json:"delay"`
	// DeadZone is the command, from 0 to 1, below which a motor stops.
	DeadZone float64 `json:"dead_zone"`
	// Command says what a command from 0 to 1 is: "force", "pwm" (the duty of the motor's PWM, after any battery
	// compensation), "speed" (the rotor's, or a throttle that sets it), or "" if that is not stated. The simulator ignores it.
	Command string `json:"command"`

	// Any makes the airframe stand for every common quadrotor with this order of rotors. Drones are then
	// drawn from that whole family, and the numbers above only describe a typical one.
	Any bool `json:"any"`
	// Ranges says how much the simulated drones differ from this one, and what disturbs them.
	Ranges Ranges `json:"ranges"`
}

// ThrustToWeight returns the four rotors' full thrust as a multiple of the weight.
func (a Airframe) ThrustToWeight() float64 { return Actions * a.thrustAt(1) / (a.Mass * Gravity) }

// HoverCommand returns the r, from 0 to 1, at which four equal rotors support the weight. It is 1 if they
// cannot.
func (a Airframe) HoverCommand() float64 {
	needed := a.Mass*Gravity/Actions - a.Thrust[0]
	switch {
	case a.ThrustToWeight() <= 1:
		return 1
	case needed <= 0:
		return 0
	}
	// This form of the quadratic formula also works when c₂ is 0.
	linear, square := a.Thrust[1], a.Thrust[2]
	return 2 * needed / (linear + math.Sqrt(linear*linear+4*square*needed))
}

// Exact returns the airframe with nothing drawn at random, and with no drag, delay or dead zone.
func (a Airframe) Exact() Airframe {
	a.Any, a.Ranges = false, ExactRanges()
	a.Drag, a.Delay, a.DeadZone = 0, 0, 0
	return a
}

// thrustAt returns one rotor's thrust in newtons.
func (a Airframe) thrustAt(r float64) float64 { return a.Thrust[0] + r*(a.Thrust[1]+r*a.Thrust[2]) }
