// Package record holds the simulator's data. In each record, V is a number, a vector with that number
// for eight drones or, in the generator, an expression.
package record

// Drone is what stays the same during a flight. Forces are divided by the mass, and torques by the inertia.
type Drone[V any] struct {
	// Thrust holds each rotor's c₀, c₁ and c₂.
	Thrust [4][3]V
	// Turn is the angular acceleration about each axis for each m/s² from each rotor.
	Turn [3][4]V
	// Coupling is (J_y - J_z)/J_x and its cyclic permutations.
	Coupling [3]V
	// Rise and Fall are the inverses of the lags.
	Rise, Fall, DeadZone V
	// Battery falls by Drain at each step, down to Empty.
	Drain, Empty V
	Drag         V
	Wind         [3]V
	// At each step the gust is multiplied by GustKeep, and noise times GustKick is added.
	GustKeep, GustKick V
	// Ground is the height of the floor, and Reach the distance from the target at which the drone is lost.
	Ground, Reach V

	// Noise is the sensors' standard deviation for position, attitude, velocity and body rates.
	Noise                  [4]V
	GyroBias, AttitudeBias [3]V

	Swing Swing[V]
	Costs Costs[V]
}

// Swing moves the target as a harmonic oscillator on each axis. For a frequency ω and a step h, its numbers are
// cos ωh, sin(ωh)/ω and ω·sin ωh.
type Swing[V any] struct{ Centre, Cos, SinOver, SinTimes [3]V }

// Costs holds the weights of a step's cost.
type Costs[V any] struct{ Position, Velocity, Rates, ActionChange, Heading, Tilt, Sinking, Straying V }

// Fix is a position and a velocity.
type Fix[V any] struct{ Position, Velocity [3]V }

// Body is the state that gradients pass through.
type Body[V any] struct {
	Position, Velocity [3]V
	Attitude           [4]V
	Rates              [3]V
	Rotors             [4]V
}

// Course is the rest of the state.
type Course[V any] struct {
	Target Fix[V]
	Gust   [3]V
	// Battery multiplies the thrust.
	Battery V
	// Alive is 1 until the drone is lost, and then 0.
	Alive V
	// Cost and Distance are those of the step that led here.
	Cost, Distance V
}

// Noise holds one step's standard normal numbers.
type Noise[V any] struct{ Position, Attitude, Velocity, Rates, Gust [3]V }

// Sight is an observation without the previous action.
type Sight[V any] struct {
	Position [3]V
	Rotation [9]V
	Velocity [3]V
	Rates    [3]V
}

// Motors holds one action.
type Motors[V any] struct{ Action [4]V }

// Damping holds the norm to which the backward pass clips a gradient.
type Damping[V any] struct{ Limit V }
