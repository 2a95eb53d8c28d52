package rl

import (
	"math"

	"hyperdrone/internal/memory"
)

// moments is the running mean and variance of some features.
type moments struct {
	// totals is a count, the means and the variances. pending is a count, and the sums of the differences from
	// those means and of their squares, for rows that are not merged yet. pending is what is summed over the
	// ranks.
	totals, pending []float64
	// mean and precision are as in layers.Standardize.
	mean, precision []float32
}

func newMoments(features int) *moments {
	m := &moments{
		totals: memory.Aligned[float64](1 + 2*features), pending: memory.Aligned[float64](1 + 2*features),
		mean: memory.Aligned[float32](features), precision: memory.Aligned[float32](features),
	}
	m.derive()
	return m
}

// add takes any number of rows.
func (m *moments) add(rows []float32) {
	n := len(m.mean)
	mean, sums, squares := m.totals[1:][:n], m.pending[1:][:n], m.pending[1+n:][:n]
	for ; len(rows) > 0; rows = rows[n:] {
		for j, x := range rows[:n] {
			d := float64(x) - mean[j]
			sums[j] += d
			squares[j] += d * d
		}
		m.pending[0]++
	}
}

func (m *moments) merge() {
	n, old, count := len(m.mean), m.totals[0], m.totals[0]+m.pending[0]
	if count == old {
		return
	}
	for j := 1; j <= n; j++ {
		shift := m.pending[j] / count
		m.totals[j] += shift
		m.totals[n+j] = max(0, (old*m.totals[n+j]+m.pending[n+j])/count-shift*shift)
	}
	m.totals[0] = count
	clear(m.pending)
	m.derive()
}

// derive computes mean and precision. A feature that is constant up to rounding is only shifted, since scaling would
// turn its first real change into a huge input.
func (m *moments) derive() {
	for j := range m.mean {
		mean, deviation := m.totals[1+j], math.Sqrt(m.totals[1+len(m.mean)+j])
		m.mean[j], m.precision[j] = float32(mean), 1
		if deviation > max(1e-6*math.Abs(mean), 1e-12) {
			m.precision[j] = float32(1 / deviation)
		}
	}
}

func (m *moments) list(c *contents, number int) {
	c.array("totals", number, m.totals)
	c.array("pending", number, m.pending)
	c.array("mean", number, m.mean)
	c.array("precision", number, m.precision)
}
