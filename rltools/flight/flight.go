// Package flight trains a policy that flies a quadrotor, by backpropagating through a randomised simulator.
//
// A policy has RAPTOR's interface. It sees the position error, the attitude as a rotation matrix row by row, the
// velocity error, the body rates and its previous action, and gives a command from -1 to 1 for each rotor. The world's
// z is up; the body's x is forward, y left and z up. All units are SI.
package flight

const (
	// Observations is the size of a policy's input.
	Observations = 22
	// Actions is the size of its output.
	Actions = 4
	// Rate is its steps per second.
	Rate = 100
	// PositionClamp bounds each position error that it sees, in metres.
	PositionClamp = 0.5
	// VelocityClamp bounds each velocity error that it sees, in metres per second.
	VelocityClamp = 1.0
	// Gravity is in m/s².
	Gravity = 9.81
)
