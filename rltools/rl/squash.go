package rl

import (
	"math"
	"math/rand/v2"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu"
)

// squasher is SAC's distribution. The actor gives a row of means μ, then one of ℓ, which is clamped to [-20, 2].
// With standard normal ε, an action is tanh(μ + e^ℓ·ε), and
//
//	log π = Σ(-½ε² - ℓ - ½ln 2π - ln(1 - action²))
//
// It is not a layer of the actor, so that all noise comes from the agent's single random stream.
type squasher struct {
	device backend.Device
	units  int
	// offsets holds the last sample's e^ℓ·ε.
	offsets, logProbs, room []float32
}

func newSquasher(rows, units int) (*squasher, error) {
	device, err := cpu.New().(backend.Provider).Open(rltools.Float32)
	floats := memory.Aligned[float32]
	return &squasher{device, units, floats(rows * units), floats(rows), floats(2 * rows * units)}, err
}

func (s *squasher) activate(f rltools.Activation, values []float32) {
	s.device.Activate(f, backend.Wrap(values), backend.Wrap(values))
}

// sample writes actions, and returns each row's log π. It is written in terms of activations, because those are
// vectorised.
func (s *squasher) sample(random *rand.Rand, output, actions []float32) []float32 {
	n, count := s.units, len(actions)
	up, down, logProbs := s.room[:count], s.room[count:][:count], s.logProbs[:count/n]
	for row := range logProbs {
		var sum float32
		for j, raw := range output[(2*row+1)*n:][:n] {
			i, logStd, z := row*n+j, min(max(raw, backend.MinLogStd), backend.MaxLogStd), float32(random.NormFloat64())
			up[i], down[i], s.offsets[i] = logStd, -logStd, z
			sum -= z*z/2 + logStd + (halfLogTwoPi + 2*math.Ln2)
		}
		logProbs[row] = sum
	}
	s.activate(rltools.Sigmoid, s.room[:2*count]) // e^ℓ = σ(ℓ)/σ(-ℓ)
	for row := range logProbs {
		for j, mean := range output[2*row*n:][:n] {
			i := row*n + j
			s.offsets[i] *= up[i] / down[i]
			actions[i] = mean + s.offsets[i]
			up[i] = -2 * actions[i]
			logProbs[row] += 2 * actions[i]
		}
	}
	// -ln(1 - tanh²u) = 2u + 2·softplus(-2u) - 2 ln 2, which stays accurate where tanh saturates.
	s.activate(rltools.Softplus, up)
	s.activate(rltools.Tanh, actions)
	for row := range logProbs {
		for _, x := range up[row*n:][:n] {
			logProbs[row] += 2 * x
		}
	}
	return logProbs
}

// backward writes the gradient of the last sample's output. Every row has the same dLogProb.
func (s *squasher) backward(dOutput, output, actions, dActions []float32, dLogProb float32) {
	n := s.units
	for row := range len(actions) / n {
		for j := range n {
			i, mean, logStd := row*n+j, 2*row*n+j, (2*row+1)*n+j
			dOutput[mean] = dActions[i]*(1-actions[i]*actions[i]) + dLogProb*2*actions[i]
			if dOutput[logStd] = 0; output[logStd] >= backend.MinLogStd && output[logStd] <= backend.MaxLogStd {
				dOutput[logStd] = dOutput[mean]*s.offsets[i] - dLogProb
			}
		}
	}
}
