package flight

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"

	"hyperdrone/rltools/flight/internal/sim"
)

// sampler draws the random numbers of one flight.
type sampler struct {
	*rand.Rand
	source *rand.PCG
}

func newSampler(seed uint64, drone int) sampler {
	return samplerFrom(*rand.NewPCG(seed, uint64(drone)))
}
func samplerFrom(source rand.PCG) sampler { return sampler{rand.New(&source), &source} }

func (d sampler) between(low, high float64) float64 { return low + (high-low)*d.Float64() }
func (d sampler) around(radius float64) float64     { return d.between(-radius, radius) }
func (d sampler) within(r Range) float64            { return d.between(r[0], r[1]) }
func (d sampler) chance(share float64) bool         { return d.Float64() < share }

// factor draws from a log-uniform distribution.
func (d sampler) factor(r Range) float64 { return r[0] * math.Pow(r[1]/r[0], d.Float64()) }

// steps draws a whole number of steps, uniformly from all that a range in seconds overlaps.
func (d sampler) steps(low, high float64) int {
	const slack = 1e-6
	least, most := int(low*Rate+slack), int(math.Ceil(high*Rate-slack))
	return least + d.IntN(most-least+1)
}

func (d sampler) box(radius float64) [3]float64 {
	return [3]float64{d.around(radius), d.around(radius), d.around(radius)}
}

// vector draws a vector of that length in a random direction.
func (d sampler) vector(length float64) [3]float64 {
	v := [3]float64{d.NormFloat64(), d.NormFloat64(), d.NormFloat64()}
	floats.Scale(length/floats.Norm(v[:], 2), v[:])
	return v
}

// level is like vector, but in the horizontal plane.
func (d sampler) level(length float64) [3]float64 {
	sin, cos := math.Sincos(d.around(math.Pi))
	return [3]float64{length * cos, length * sin, 0}
}

// member draws an airframe from the family that Any stands for, with a's order of rotors.
func (d sampler) member(a Airframe) Airframe {
	lift, lag := d.factor(Range{1.35, 5}), d.factor(Range{0.02, 0.15})
	if d.chance(0.4) { // Slow motors with little thrust to spare are the hardest to fly.
		lift, lag = d.factor(Range{1.35, 1.8}), d.factor(Range{0.05, 0.16})
	}
	a.Lag = [2]float64{lag, min(0.3, lag*max(d.factor(Range{0.4, 5}), d.between(0.7, 1)))}
	a.Mass = d.factor(Range{0.03, 2.5})
	full, linear := lift*a.Mass*Gravity/4, d.Float64()*d.Float64()
	if d.chance(0.1) { // firmware that takes a force as its command
		linear, a.DeadZone = 1, max(a.DeadZone, d.between(0, min(0.11, 0.3/lift)))
	}
	a.Thrust = [3]float64{0, full * linear, full * (1 - linear)}

	arm, stretch := 0.03*math.Pow(a.Mass/0.03, 0.4)*d.factor(Range{0.8, 1.35}), d.factor(Range{0.85, 1.18})
	for i, at := range a.Rotors {
		a.Rotors[i] = [2]float64{math.Copysign(arm*stretch, at[0]), math.Copysign(arm/stretch, at[1])}
	}
	// In small drones with strong motors, the motors are much of the mass.
	inertia := max(a.Mass*math.Pow(arm*d.between(0.5, 0.85), 2), full*arm/d.between(500, 750))
	a.Inertia = [3]float64{inertia * d.between(0.9, 1.1), inertia * d.between(0.9, 1.1), inertia * d.between(1.5, 2)}
	a.Torque = min(d.factor(Range{8, 260})*a.Inertia[2]/full, 2*arm) // from rad/s² for one rotor at full thrust
	a.Any = false
	return a
}

const (
	// shortestLag keeps a Runge-Kutta step stable.
	shortestLag = 0.005
	// leastLift is the thrust-to-weight ratio below which a drawn drone is made lighter.
	leastLift = 1.15
	// gustSeconds is how long a gust lasts.
	gustSeconds = 1.0
	noGround    = -1e30
)

var sensorNoise = [4]float64{0.005, math.Pi / 180, 0.03, 0.05}

// drone draws a random variation of an airframe, in the air and with a fixed target. hover is the
// rotor speed that supports its weight.
func (d sampler) drone(a Airframe) (drone sim.Drone, timing sim.Timing, hover float64) {
	if a.Any {
		a = d.member(a)
	}
	r := a.Ranges
	gain, sag := d.factor(r.Thrust), d.within(r.Sag)
	a.Mass *= min(d.factor(r.Mass), max(r.Mass[0], a.ThrustToWeight()*gain*(1-sag)/leastLift))
	bend := d.within(r.Curve) * floats.Sum(a.Thrust[:])
	bend = max(min(bend, max(a.Thrust[2], 0)), -max(a.Thrust[1], 0)) // or the curve might fall
	a.Thrust = [3]float64{gain * a.Thrust[0], gain * (a.Thrust[1] + bend), gain * (a.Thrust[2] - bend)}
	for i := range a.Inertia {
		a.Inertia[i] *= d.factor(r.Inertia)
	}
	// The random errors in the inertia must not give a physically impossible body.
	for i, j := range a.Inertia {
		drone.Coupling[i] = max(-1, min(1, (a.Inertia[(i+1)%3]-a.Inertia[(i+2)%3])/j))
	}
	centre, torque := d.level(d.within(r.OffCentre)*math.Hypot(a.Rotors[0][0], a.Rotors[0][1])), a.Torque*d.factor(r.Torque)
	for i, at := range a.Rotors {
		floats.ScaleTo(drone.Thrust[i][:], d.factor(r.Rotor)/a.Mass, a.Thrust[:])
		for axis, lever := range [3]float64{at[1] - centre[1], centre[0] - at[0], torque * a.Spin[i]} {
			drone.Turn[axis][i] = lever * a.Mass / a.Inertia[axis]
		}
	}
	lag := d.factor(r.Lag)
	drone.Rise, drone.Fall = 1/max(a.Lag[0]*lag, shortestLag), 1/max(a.Lag[1]*lag*d.factor(r.FallingLag), shortestLag)
	drone.DeadZone, drone.Drag = a.DeadZone+d.within(r.DeadZone), a.Drag+d.within(r.Drag)
	// Flights are short, so the battery drains within seconds.
	drone.Empty, drone.Drain = 1-sag, sag*dt/d.between(3, 30)

	drone.Wind, drone.GustKeep = d.vector(d.within(r.Wind)), math.Exp(-dt/gustSeconds)
	drone.GustKick = d.within(r.Gust) * math.Sqrt(1-drone.GustKeep*drone.GustKeep)
	floats.ScaleTo(drone.Noise[:], d.within(r.Noise), sensorNoise[:])
	drone.GyroBias, drone.AttitudeBias = d.vector(d.within(r.GyroBias)), d.vector(d.within(r.AttitudeBias))
	drone.Swing, _ = swing([3]float64{}, [3]float64{}, [3]float64{})
	drone.Ground = noGround

	hover = a.HoverCommand()
	action := 2*hover - 1
	return drone, sim.Timing{
		Delay:    d.steps(a.Delay+r.Delay[0], a.Delay+r.Delay[1]),
		FixDelay: d.steps(r.FixDelay[0], r.FixDelay[1]), FixInterval: d.steps(r.FixInterval[0], r.FixInterval[1]),
		Command: [4]float64{action, action, action, action},
	}, hover
}

// attitude returns the quaternion that tilts by a rotation vector and then turns to a heading.
func attitude(tilt [3]float64, heading float64) [4]float64 {
	angle := floats.Norm(tilt[:], 2)
	sin, w := math.Sincos(angle / 2)
	floats.Scale(sin/max(angle, 1e-300), tilt[:])
	s, c := math.Sincos(heading / 2)
	return [4]float64{c*w - s*tilt[2], c*tilt[0] - s*tilt[1], c*tilt[1] + s*tilt[0], c*tilt[2] + s*w}
}

// start draws a state near a target. A roughness of 1 is up to 0.5 m, 45°, 1 m/s and 1 rad/s.
func (d sampler) start(target sim.Fix, hover, roughness float64) sim.Body {
	b := sim.Body{
		Position: d.box(0.5 * roughness), Velocity: d.box(roughness), Rates: d.box(roughness),
		Attitude: attitude(d.vector(roughness*d.between(0, math.Pi/4)), 0), Rotors: [4]float64{hover, hover, hover, hover},
	}
	floats.Add(b.Position[:], target.Position[:])
	floats.Add(b.Velocity[:], target.Velocity[:])
	return b
}

// onGround returns a drone at rest on the ground, some metres below the origin.
func (d sampler) onGround(drone *sim.Drone, timing *sim.Timing, depth float64) sim.Body {
	drone.Ground, timing.Command = -depth, [4]float64{-1, -1, -1, -1}
	return sim.Body{
		Position: [3]float64{d.around(0.2), d.around(0.2), -depth},
		Attitude: attitude(d.level(d.between(0, 0.05)), d.around(0.5)),
	}
}
