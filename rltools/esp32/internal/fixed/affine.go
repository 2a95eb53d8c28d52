package fixed

import (
	"math"
	"math/bits"
	"slices"
)

// run is the number of columns that are summed in an int32 before they join the total. The weights
// of a run share 16 bits, so a limit keeps them precise however long a row is.
const run = 32

// Affine is y = Wx + b for int16 x and int32 y. For every x, no sum overflows and |y| ≤ One.
type Affine struct {
	// Groups cuts the rows into equal runs, each of which reads its own run of Inputs elements of x.
	Groups  int
	Inputs  int
	Weights []int16 // row by row
	Biases  []int32
	// Shift is the number of bits that the sum of each run loses.
	Shift int
	// Exponents are those of y.
	Exponents []int
	// Noise holds for each row the exponent below which y shows only the rounding of x.
	Noise []int
}

// NewAffine rounds each row of w, with x's format folded in, to the finest scale that cannot overflow.
func NewAffine(w, b []float32, x Format) *Affine { return NewGroupedAffine(1, len(w)/len(b), w, b, x) }

// NewGroupedAffine is NewAffine for rows whose columns cycle through their own group's features of x.
func NewGroupedAffine(groups, features int, w, b []float32, x Format) *Affine {
	inputs := len(w) / len(b)
	a := &Affine{Groups: groups, Inputs: inputs, Weights: make([]int16, len(w)), Shift: bits.Len(uint((inputs-1)/run)) + 2}
	row := make([]float64, inputs)
	for r := range b {
		bias, largest, energy := float64(b[r]), 0.0, 0.0
		for j := range row {
			feature := r/(len(b)/groups)*features + j%features
			row[j] = math.Ldexp(float64(w[r*inputs+j]), x.Exponent(feature))
			bias += float64(row[j] * float64(x.Centre(feature))) // the conversion forbids fusing
			largest, energy = max(largest, math.Abs(row[j])), energy+row[j]*row[j]
		}
		exponent := max(exponentAbove(largest/(1<<15))+a.Shift, exponentAbove(math.Abs(bias)/One))
		for !a.round(a.Weights[r*inputs:][:inputs], row, math.Ldexp(bias, -exponent), exponent) {
			exponent++
		}
		a.Biases = append(a.Biases, int32(math.Round(math.Ldexp(bias, -exponent))))
		a.Exponents = append(a.Exponents, exponent)
		a.Noise = append(a.Noise, exponentAbove(math.Sqrt(energy))-1)
	}
	return a
}

// round fills q, and reports whether the worst x keeps every partial sum within its bound.
func (a *Affine) round(q []int16, row []float64, bias float64, exponent int) bool {
	total, scale := math.Abs(math.Round(bias)), math.Ldexp(1, a.Shift-exponent)
	for first := 0; first < len(row); first += run {
		worst := int64(0)
		for j := first; j < min(first+run, len(row)); j++ {
			weight := math.Round(row[j] * scale)
			if math.Abs(weight) > math.MaxInt16 {
				return false
			}
			q[j] = int16(weight)
			worst += int64(math.Abs(weight)) << 15
		}
		if worst > math.MaxInt32 {
			return false
		}
		total += float64(worst>>a.Shift + 1)
	}
	return total <= One
}

// Apply computes y.
func (a *Affine) Apply(y []int32, x []int16) {
	for r := range y {
		row, own := a.Weights[r*a.Inputs:][:a.Inputs], x[r/(len(y)/a.Groups)*a.Inputs:]
		y[r] = a.Biases[r]
		for first := 0; first < len(row); first += run {
			sum := int32(0)
			for j, weight := range row[first:min(first+run, len(row))] {
				sum += int32(weight) * int32(own[first+j])
			}
			y[r] += sum >> a.Shift
		}
	}
}

// Interleaved returns the weights in the order in which kernels/fixed_affine.c reads them.
func (a *Affine) Interleaved() []int16 {
	ordered := make([]int16, 0, len(a.Weights))
	for group := range slices.Chunk(a.Weights, len(a.Weights)/a.Groups) {
		ordered = a.interleave(ordered, group)
	}
	return ordered
}

func (a *Affine) interleave(ordered, group []int16) []int16 {
	for first := 0; first < a.Inputs; first += run {
		rows := slices.Collect(slices.Chunk(group, a.Inputs))
		for _, height := range []int{8, 4, 1} {
			for ; len(rows) >= height; rows = rows[height:] {
				for j := first; j < min(first+run, a.Inputs); j++ {
					for _, row := range rows[:height] {
						ordered = append(ordered, row[j])
					}
				}
			}
		}
	}
	return ordered
}
