package cpu

import (
	"math"

	"hyperdrone/rltools"
	"hyperdrone/rltools/internal/backend"
)

// Normal hashes each position to a uniform number and inverts the normal distribution function.
func (d *device[T]) Normal(dst backend.Buffer, seed, position uint64) {
	const golden = 0x9e3779b97f4a7c15
	// The seed enters twice so that no stream is a shifted copy of another.
	inner := mix(seed + golden)
	outer := mix(^inner)
	out := backend.Host[T](dst)
	for i := range out {
		d.watch.Poll()
		bits := mix(mix(inner+(position+uint64(i))*golden) ^ outer)
		// An odd multiple of 2⁻⁵³ lies strictly inside (-1, 1), symmetrically.
		uniform := float64(int64(bits)>>10|1) * 0x1p-53
		out[i] = T(math.Sqrt2 * math.Erfinv(uniform))
	}
}

// mix is a bijection in which every input bit affects every output bit, with SplitMix64's constants.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// squashed is one element of a Squash.
type squashed struct {
	y, logStd, noise float64
	sample           float64 // tanh's input
	deviation        float64 // e^ℓ·ε
	clamped          bool
}

func squash[T rltools.Float](x, noise []T, units, row, j int) squashed {
	mean, raw := float64(x[2*row*units+j]), float64(x[(2*row+1)*units+j])
	s := squashed{
		logStd:  min(max(raw, backend.MinLogStd), backend.MaxLogStd),
		clamped: raw < backend.MinLogStd || raw > backend.MaxLogStd,
	}
	if noise != nil {
		s.noise = float64(noise[row*units+j])
		s.deviation = math.Exp(s.logStd) * s.noise
	}
	s.sample = mean + s.deviation
	s.y = math.Tanh(s.sample)
	return s
}

// slope is 1 - y², in a form that keeps its digits where tanh saturates.
func (s *squashed) slope() float64 {
	if math.Abs(s.y) < 0.99 {
		return 1 - s.y*s.y
	}
	cosh := math.Cosh(s.sample)
	return 1 / (cosh * cosh)
}

func (d *device[T]) Squash(op backend.Squash, y, logProb backend.Buffer) {
	const halfLogTwoPi = 0.91893853320467274178
	size := op.Rows * op.Units
	x, noise := operand[T](op.X, 2*size), optional[T](op.Noise, size)
	out, logProbs := operand[T](y, size), optional[T](logProb, op.Rows)
	for row := range op.Rows {
		d.watch.Poll()
		sum := 0.0
		for j := range op.Units {
			s := squash(x, noise, op.Units, row, j)
			out[row*op.Units+j] = T(s.y)
			if logProbs != nil {
				sum -= s.noise*s.noise/2 + s.logStd + halfLogTwoPi + math.Log(s.slope()+backend.SquashEpsilon)
			}
		}
		if logProbs != nil {
			logProbs[row] = T(sum)
		}
	}
}

func (d *device[T]) SquashBackward(op backend.Squash, dx, dy, dLogProb backend.Buffer) {
	size := op.Rows * op.Units
	x, noise := operand[T](op.X, 2*size), optional[T](op.Noise, size)
	out, gradient, dLogProbs := operand[T](dx, 2*size), operand[T](dy, size), optional[T](dLogProb, op.Rows)
	for row := range op.Rows {
		d.watch.Poll()
		dLog := 0.0
		if dLogProbs != nil {
			dLog = float64(dLogProbs[row])
		}
		for j := range op.Units {
			s := squash(x, noise, op.Units, row, j)
			slope := s.slope()
			dMean := slope * (float64(gradient[row*op.Units+j]) + dLog*2*s.y/(slope+backend.SquashEpsilon))
			dLogStd := dMean*s.deviation - dLog
			if s.clamped {
				dLogStd = 0
			}
			out[2*row*op.Units+j], out[(2*row+1)*op.Units+j] = T(dMean), T(dLogStd)
		}
	}
}
