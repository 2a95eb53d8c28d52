package cpu

import (
	"math"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

// squashBlock is about how many elements go through each stage together. Element by element, the
// processor would wait for a chain of exponentials.
const squashBlock = 512

// squashed is a block of rows of a Squash.
type squashed[T rltools.Float] struct {
	first, rows int
	x, noise    []T
	y           []T
	tail        []T       // σ(-2|s|), for tanh's input s
	deviation   []float64 // e^ℓ·ε
}

// slope is 1 - y², in a form that stays accurate where tanh saturates.
func (s *squashed[T]) slope(i int) float64 {
	tail := float64(s.tail[i])
	return 4 * tail * (1 - tail)
}

func clampLogStd(raw float64) float64 {
	if raw < backend.MinLogStd {
		return backend.MinLogStd
	}
	if raw > backend.MaxLogStd {
		return backend.MaxLogStd
	}
	return raw
}

// squash computes the block that starts at row first. It has no rows after the last, or if memory is short.
func (d *device[T]) squash(op *backend.Squash, first int) squashed[T] {
	units := op.Units
	rows := min(max(squashBlock/units, 1), op.Rows-first)
	n := rows * units
	if n == 0 || !d.makeRoom(2, n, 1, n) {
		return squashed[T]{}
	}
	d.watch.Poll()
	s := squashed[T]{
		first: first, rows: rows, x: operand[T](op.X, 2*op.Rows*units)[2*first*units:],
		y: d.channel.values.take(n), tail: d.channel.values.take(n), deviation: d.channel.sums.zeros(n),
	}
	if noise := optional[T](op.Noise, op.Rows*units); noise != nil {
		s.noise = noise[first*units:]
		for row := range rows {
			for j, raw := range s.x[(2*row+1)*units:][:units] {
				s.deviation[row*units+j] = math.Exp(clampLogStd(float64(raw))) * float64(s.noise[row*units+j])
			}
		}
	}
	for row := range rows {
		for j, mean := range s.x[2*row*units:][:units] {
			sample := float64(mean) + s.deviation[row*units+j]
			s.y[row*units+j], s.tail[row*units+j] = T(sample), T(-2*math.Abs(sample))
		}
	}
	d.kernels.Activate[rltools.Tanh](s.y, s.y)
	d.kernels.Activate[rltools.Sigmoid](s.tail, s.tail)
	return s
}

func (d *device[T]) Squash(op backend.Squash, y, logProb backend.Buffer) {
	out, logProbs := operand[T](y, op.Rows*op.Units), optional[T](logProb, op.Rows)
	for s := d.squash(&op, 0); s.rows > 0; s = d.squash(&op, s.first+s.rows) {
		copy(out[s.first*op.Units:], s.y)
		for row := 0; logProbs != nil && row < s.rows; row++ {
			logProbs[s.first+row] = T(s.logProb(row, op.Units))
		}
	}
}

func (s *squashed[T]) logProb(row, units int) (sum float64) {
	const halfLogTwoPi = 0.91893853320467274178
	for j, raw := range s.x[(2*row+1)*units:][:units] {
		i, noise := row*units+j, 0.0
		if s.noise != nil {
			noise = float64(s.noise[i])
		}
		sum -= noise*noise/2 + clampLogStd(float64(raw)) + halfLogTwoPi + math.Log(s.slope(i)+backend.SquashEpsilon)
	}
	return sum
}

func (d *device[T]) SquashBackward(op backend.Squash, dx, dy, dLogProb backend.Buffer) {
	units := op.Units
	out, gradient, dLogProbs := operand[T](dx, 2*op.Rows*units), operand[T](dy, op.Rows*units), optional[T](dLogProb, op.Rows)
	for s := d.squash(&op, 0); s.rows > 0; s = d.squash(&op, s.first+s.rows) {
		out, gradient := out[2*s.first*units:], gradient[s.first*units:]
		for row := range s.rows {
			dLog := 0.0
			if dLogProbs != nil {
				dLog = float64(dLogProbs[s.first+row])
			}
			for j, raw := range s.x[(2*row+1)*units:][:units] {
				i := row*units + j
				slope := s.slope(i)
				dMean := slope * (float64(gradient[i]) + dLog*2*float64(s.y[i])/(slope+backend.SquashEpsilon))
				dLogStd := dMean*s.deviation[i] - dLog
				if raw < backend.MinLogStd || raw > backend.MaxLogStd {
					dLogStd = 0
				}
				out[2*row*units+j], out[(2*row+1)*units+j] = T(dMean), T(dLogStd)
			}
		}
	}
}
