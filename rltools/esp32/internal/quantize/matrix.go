package quantize

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"hyperdrone/internal/interrupt"
	"hyperdrone/rltools/esp32/internal/reference"
)

const (
	// runBound keeps a run's sum, and the half that rounds it, within int32 for any inputs.
	runBound = 1<<16 - 1
	// mostShift keeps that half within what runBound leaves.
	mostShift = 16
	// Columns whose weights differ by no more bits than this are left as they are, which is faster.
	evenColumns = 2
	// An input is shifted down by at most farthestColumn bits, unless its weights are all zero.
	farthestColumn, unusedColumn = 80, 255
	// A weight that is this many times the next smaller one leaves only about 9 bits for that one.
	outlierRatio = 64
	// absent is the exponent of a row of zeros, or of a bias of zero: so low that the other always wins.
	absent = -800
	// rowOffset makes a row's exponent positive.
	rowOffset = 1024
)

// anyTop is a MostTop that every finite input meets.
const anyTop = 255

// Matrix is W and b of y = Wx + b, as kernels/fixed_matrix.c describes them. The groups of a convolution follow
// each other in every array.
type Matrix struct {
	// Inputs and Outputs are those of one group.
	Inputs, Outputs, Groups int
	Run, Shift, LowBits     int
	// weights and lowWeights are row by row. packed and lowPacked are the same, by group, for Run.
	weights, lowWeights []int16
	packed, lowPacked   [][]fourRows
	Rows                []int32
	Columns             []uint8
	// Offsets, unless nil, are added to x first. The biases make up for them.
	Offsets []float32
	// MostTop is the largest exponent field that the inputs may share, and SeenTop the largest that Run has seen.
	MostTop, SeenTop int32
}

// newMatrix takes w row by row, with the same channels at each tap. typical is nil or describes the columns.
func newMatrix(w, b []float32, groups, taps int, e effort, typical []Feature) *Matrix {
	m := &Matrix{Inputs: len(w) / len(b), Outputs: len(b) / groups, Groups: groups, Run: e.run, MostTop: anyTop}
	rows, biases := slices.Collect(slices.Chunk(reference.Widen(w), m.Inputs)), reference.Widen(b)
	m.centre(rows, biases, typical)
	m.balance(rows, m.Inputs/taps, e.lowBits)
	if !e.lowBits && lopsided(rows) {
		return newMatrix(w, b, groups, taps, efforts[MostEffort], typical)
	}
	exponents := m.scale(rows)
	m.round(rows, e.lowBits)
	m.packed, m.lowPacked = m.pack(m.weights), m.pack(m.lowWeights)
	for i, bias := range biases {
		// A rounded input is x·2^(141 - top), and a number is value·2^(exponent - exponentOffset).
		own := exponents[i] + m.Shift + exponentOffset - 141
		fraction, exponent := math.Frexp(bias)
		aligned := exponent - 29 + exponentOffset - own
		if bias == 0 {
			aligned = absent
		}
		m.Rows = append(m.Rows, int32(math.Round(math.Ldexp(fraction, 29))), int32(aligned<<16|(own+rowOffset)))
	}
	return m
}

// centre subtracts offsets that would use up most of the bits, such as that of a pressure of 101325 ± 8 Pa.
// An offset that hardly moves the sums is kept, so that a narrow calibration changes nothing.
func (m *Matrix) centre(rows [][]float64, biases []float64, typical []Feature) {
	const leastSpreads, leastEffect, farthest = 16, 8, 0x1p90 // so that the sum is in range
	for j, f := range typical {
		centre, heaviest := float64(float32(f.Centre)), 0.0
		for _, row := range rows {
			heaviest = max(heaviest, math.Abs(row[j]))
		}
		if size := math.Abs(centre); size > leastSpreads*f.Spread && size*heaviest > leastEffect && size < farthest {
			if m.Offsets == nil {
				m.Offsets = make([]float32, m.Inputs)
			}
			m.Offsets[j] = float32(-centre)
			for i, row := range rows {
				biases[i] = math.FMA(row[j], centre, biases[i])
			}
		}
	}
}

// balance moves powers of two from the inputs to the weights, until the columns are about as heavy as each other.
// An input with small weights is likely to be large, and would otherwise take the bits of all the others.
func (m *Matrix) balance(rows [][]float64, channels int, always bool) {
	for group := range slices.Chunk(rows, m.Outputs) {
		squares := make([]float64, channels)
		for _, row := range group {
			largest := cmp.Or(floats.Norm(row, math.Inf(1)), 1) // every row counts, whatever its scale
			for j, w := range row {
				squares[j%channels] = math.FMA(w/largest, w/largest, squares[j%channels])
			}
		}
		heaviest := slices.Max(squares)
		for j := range m.Inputs {
			bits := 0
			if square := squares[j%channels]; square > 0 {
				bits = min(exponentAbove(heaviest/square)/2, farthestColumn)
			} else if heaviest > 0 {
				bits = unusedColumn
			}
			m.Columns = append(m.Columns, uint8(bits))
		}
	}
	if slices.Max(m.Columns) <= evenColumns && !always {
		m.Columns = nil
		return
	}
	for i, row := range rows {
		for j, bits := range m.Columns[i/m.Outputs*m.Inputs:][:m.Inputs] {
			row[j] = math.Ldexp(row[j], int(bits))
		}
	}
}

// lopsided reports whether a few weights are so much larger than the rest of their row that they use up its bits. Only the rest
// count while the inputs of those few are 0, and the large outputs of other steps would hide that error in a measurement.
func lopsided(rows [][]float64) bool {
	heaviest := 0.0
	for _, row := range rows {
		heaviest = max(heaviest, floats.Norm(row, math.Inf(1)))
	}
	return slices.ContainsFunc(rows, func(row []float64) bool {
		interrupt.Poll()
		var sizes []float64
		for _, w := range row {
			if w != 0 {
				sizes = append(sizes, math.Abs(w))
			}
		}
		slices.Sort(sizes)
		for i := len(sizes) - len(sizes)/4; i < len(sizes); i++ {
			// Weight decay leaves such gaps in the rows of dead units, which are far lighter than the others.
			if sizes[i] > outlierRatio*sizes[i-1] && sizes[len(sizes)-1] > heaviest/outlierRatio {
				return true
			}
		}
		return false
	})
}

// exponentAbove returns the least e for which x < 2^e.
func exponentAbove(x float64) int {
	_, e := math.Frexp(x)
	return e
}

// scale divides each row by the least power of two with which no sum can overflow, and returns those. It sets Shift.
func (m *Matrix) scale(rows [][]float64) (exponents []int) {
	for _, row := range rows {
		interrupt.Poll()
		// Rounding can add a half to each weight.
		fullest, total := floats.Norm(row, math.Inf(1))/math.MaxInt16, 0.0
		for run := range slices.Chunk(row, m.Run) {
			sum := 0.0
			for _, w := range run {
				sum += math.Abs(w)
			}
			fullest, total = max(fullest, sum/(runBound-float64(len(run))/2)), total+sum
		}
		exponent := exponentAbove(max(fullest, total/(1<<(13+mostShift))))
		if fullest == 0 {
			exponent = absent
		} else {
			floats.Scale(math.Ldexp(1, -exponent), row)
		}
		exponents = append(exponents, exponent)
		// The products with inputs of 2^15, and with the low bits of both, stay within 2^30.
		m.Shift = max(m.Shift, exponentAbove(math.Ldexp(total, -exponent)+float64(len(row)))-15)
	}
	m.Shift = min(m.Shift, mostShift)
	return exponents
}

func (m *Matrix) round(rows [][]float64, lowWeights bool) {
	if lowWeights {
		// What rounding leaves is at most a half, so these stay within runBound too. Their sums are shifted like the others'.
		m.LowBits = min(17-exponentAbove(float64(min(m.Run, m.Inputs))), 15+m.Shift-exponentAbove(float64(m.Inputs)), 15)
		m.LowBits = max(m.LowBits, 1)
	}
	for _, row := range rows {
		for _, w := range row {
			m.weights = append(m.weights, int16(math.Round(w)))
			if lowWeights {
				m.lowWeights = append(m.lowWeights, int16(math.Round(math.Ldexp(w-math.Round(w), m.LowBits))))
			}
		}
	}
}

// Padded returns the inputs, rounded up to whole pairs.
func (m *Matrix) Padded() int { return m.Inputs + m.Inputs%2 }

// Weights returns the weights in the order in which the C reads them. low may be nil.
func (m *Matrix) Weights() (upper, low []int16) {
	return m.interleave(m.weights), m.interleave(m.lowWeights)
}

func (m *Matrix) interleave(w []int16) (blocks []int16) {
	for group := range slices.Chunk(w, m.Inputs*m.Outputs) {
		for start := 0; start < m.Inputs; start += m.Run {
			for first, rows := 0, 4; first < m.Outputs; first += rows {
				if m.Outputs-first < rows {
					rows = 1
				}
				for j := start; j < min(start+m.Run, m.Inputs); j += 2 {
					for row := range slices.Chunk(group[first*m.Inputs:][:rows*m.Inputs], m.Inputs) {
						var pair [2]int16
						copy(pair[:], row[j:])
						blocks = append(blocks, pair[:]...)
					}
				}
			}
		}
	}
	return blocks
}
