package rl

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
)

const (
	mostTorque, mostSpeed = 2, 8
	pendulumSteps         = 200
	pendulumVersion       = 1
)

// Pendulum is a batch of Gymnasium's Pendulum-v1: swing a rod upright with a torque of ±2, in 200 steps.
// An observation is the angle's cosine and sine, and the angular speed. It is not safe for concurrent
// use.
type Pendulum struct {
	source rand.PCG
	rods   []rod
}

type rod struct {
	Angle, Speed, Sine float64
	Age                int64
}

// NewPendulum returns a batch of n pendulums, which need a Reset.
func NewPendulum(n int) (*Pendulum, error) {
	if err := within("environments", n, 1, mostEnvs); err != nil {
		return nil, err
	}
	return &Pendulum{rods: make([]rod, n)}, nil
}

// Spec implements Environment.
func (p *Pendulum) Spec() Spec {
	return Spec{Envs: len(p.rods), Observations: []Observation{{Shape: []int{3}}}, Low: []float32{-mostTorque}, High: []float32{mostTorque}}
}

// Seed implements Environment.
func (p *Pendulum) Seed(seed uint64) { p.source.Seed(seed, pendulumStream) }

func (p *Pendulum) checkRows(name string, length, width int) error {
	if length != len(p.rods)*width {
		return fault.New(rltools.ErrShape, "%s: expected %d rows of %d, got %d numbers", name, len(p.rods), width, length)
	}
	return nil
}

// Reset implements Environment.
func (p *Pendulum) Reset(observations []float32, mask []bool) error {
	err := p.checkRows("observations", len(observations), 3)
	if mask != nil {
		err = cmp.Or(err, p.checkRows("mask", len(mask), 1))
	}
	if err != nil {
		return err
	}
	random := rand.New(&p.source)
	for i := range p.rods {
		if mask == nil || mask[i] {
			p.rods[i] = rod{Angle: math.Pi * (2*random.Float64() - 1), Speed: 2*random.Float64() - 1}
		}
		p.rods[i].observe(observations[3*i:])
	}
	return nil
}

// SetStates is Reset for all, from rows of an angle and a speed.
func (p *Pendulum) SetStates(states []float64, observations []float32) error {
	if err := cmp.Or(p.checkRows("state", len(states), 2), p.checkRows("observations", len(observations), 3)); err != nil {
		return err
	}
	if i := slices.IndexFunc(states, func(x float64) bool { return !(math.Abs(x) <= largestValue) }); i >= 0 {
		return badOption("state: row %d: expected finite numbers, got %v", i/2, states[i])
	}
	for i := range p.rods {
		p.rods[i] = rod{Angle: states[2*i], Speed: states[2*i+1]}
		p.rods[i].observe(observations[3*i:])
	}
	return nil
}

// States writes rows of an angle and a speed.
func (p *Pendulum) States(dst []float64) error {
	if err := p.checkRows("dst", len(dst), 2); err != nil {
		return err
	}
	for i, r := range p.rods {
		dst[2*i], dst[2*i+1] = r.Angle, r.Speed
	}
	return nil
}

func (r *rod) observe(dst []float32) {
	sine, cosine := math.Sincos(r.Angle)
	r.Sine, dst[0], dst[1], dst[2] = sine, float32(cosine), float32(sine), float32(r.Speed)
}

// Step implements Environment.
func (p *Pendulum) Step(actions, observations, rewards []float32, terminated, truncated []bool) error {
	if n := len(p.rods); len(actions) != n || len(observations) != 3*n || len(rewards) != n || len(terminated) != n || len(truncated) != n {
		return fault.New(rltools.ErrShape, "expected %d rows, of 3 for the observations and of 1 for the other arrays", n)
	}
	if i := slices.IndexFunc(actions, func(a float32) bool { return math.IsNaN(float64(a)) }); i >= 0 {
		return fault.New(rltools.ErrNotFinite, "actions: pendulum %d has a NaN", i)
	}
	const dt, gravity = 0.05, 10
	for i := range p.rods {
		r, torque := &p.rods[i], float64(min(max(actions[i], -mostTorque), mostTorque))
		offset := r.Angle - 2*math.Pi*math.Floor(r.Angle/(2*math.Pi)+0.5)
		rewards[i] = float32(-(offset*offset + 0.1*r.Speed*r.Speed + 0.001*torque*torque))
		r.Speed = min(max(r.Speed+(1.5*gravity*r.Sine+3*torque)*dt, -mostSpeed), mostSpeed)
		r.Angle += r.Speed * dt
		r.Age++
		r.observe(observations[3*i:])
		terminated[i], truncated[i] = false, r.Age >= pendulumSteps
	}
	return nil
}

// MarshalBinary implements encoding.BinaryMarshaler.
func (p *Pendulum) MarshalBinary() ([]byte, error) {
	data, err := binary.Append([]byte{pendulumVersion}, binary.LittleEndian, p.rods)
	if err != nil {
		return nil, err
	}
	return p.source.AppendBinary(data)
}

// UnmarshalBinary implements encoding.BinaryUnmarshaler.
func (p *Pendulum) UnmarshalBinary(data []byte) error {
	if len(data) > 0 && data[0] == pendulumVersion {
		read := Pendulum{rods: make([]rod, len(p.rods))}
		if used, err := binary.Decode(data[1:], binary.LittleEndian, read.rods); err == nil && read.source.UnmarshalBinary(data[1+used:]) == nil {
			*p = read
			return nil
		}
	}
	return fault.New(rltools.ErrFile, "expected the state of %d pendulums", len(p.rods))
}
