package fixed

import (
	"math"
	"slices"
)

const (
	// headroom is the least factor by which a value may exceed its calibrated range unsaturated.
	headroom = 2
	// A feature is centred if it lies this many times further from zero than it varies.
	farFromZero = 8

	// Between these exponents every int32 within ±One, except 0, is a normal float.
	minExponent, maxExponent = -100, 96
)

// Format says that element i of an int16 value stands for (q + Centres[j])·2^Exponents[j], where j is
// i modulo the number of exponents. Centres is nil if all are zero.
type Format struct {
	Exponents []int
	Centres   []int32
}

// Exponent returns the exponent of element i.
func (f Format) Exponent(i int) int { return f.Exponents[i%len(f.Exponents)] }

// Centre returns the centre of element i.
func (f Format) Centre(i int) int32 {
	if f.Centres == nil {
		return 0
	}
	return f.Centres[i%len(f.Centres)]
}

// Range is the least and the greatest value of a feature.
type Range struct{ Low, High float64 }

// Middle returns the point halfway through.
func (r Range) Middle() float64 { return (r.Low + r.High) / 2 }

// Radius returns the distance from the middle to either end.
func (r Range) Radius() float64 { return (r.High - r.Low) / 2 }

// Exponent returns the finest exponent at which int16 holds the range, with headroom.
func (r Range) Exponent() int { return exponentAbove(headroom * max(-r.Low, r.High) / (1 << 15)) }

// exponentAbove returns the least e with 2^e ≥ x. It looks at x as a float32, so that the last bits of
// this machine's arithmetic do not decide.
func exponentAbove(x float64) int {
	fraction, e := math.Frexp(float64(float32(max(0x1p-120, min(x, 0x1p120)))))
	if fraction == 0.5 {
		e--
	}
	return max(e, minExponent)
}

// InputFormat chooses the format in which floats enter the matrix w, whose columns cycle through the
// features. mayCentre is false if the zeros of padding must stay zeros.
//
// A feature that barely moved in the calibration may move in flight. So each also gets all the range
// that is free: as long as its rounding adds no more to any row than the average column's does.
func InputFormat(ranges []Range, w []float32, columns int, mayCentre bool) Format {
	f, middles := Format{Exponents: make([]int, len(ranges))}, make([]float64, len(ranges))
	steps := make([]float64, len(ranges))
	for j, r := range ranges {
		if mayCentre && math.Abs(r.Middle()) > farFromZero*r.Radius() {
			middles[j], r = r.Middle(), Range{-r.Radius(), r.Radius()}
		}
		if f.Exponents[j] = r.Exponent(); r != (Range{}) {
			steps[j] = math.Ldexp(1, f.Exponents[j])
		}
	}
	for j, free := range freeSteps(steps, w, columns) {
		e := f.Exponents[j]
		if !math.IsInf(free, 1) {
			e = max(e, min(exponentAbove(free)-1, maxExponent))
		} else if steps[j] == 0 {
			e = Range{High: max(1, math.Abs(middles[j]))}.Exponent() // nothing tells its scale
		}
		f.Exponents[j] = max(e, exponentAbove(math.Abs(middles[j])/(Limit/2)))
	}
	if slices.ContainsFunc(middles, func(m float64) bool { return m != 0 }) {
		for j, m := range middles {
			f.Centres = append(f.Centres, int32(math.Round(math.Ldexp(m, -f.Exponents[j]))))
		}
	}
	return f
}

// GroupedInputFormat is InputFormat for each group's features and rows.
func GroupedInputFormat(groups int, ranges []Range, w []float32, columns int, mayCentre bool) Format {
	var f Format
	features, size := len(ranges)/groups, len(w)/groups
	for g := range groups {
		own := InputFormat(ranges[g*features:][:features], w[g*size:][:size], columns, mayCentre)
		f.Exponents = append(f.Exponents, own.Exponents...)
		if own.Centres != nil {
			if f.Centres == nil {
				f.Centres = make([]int32, len(ranges))
			}
			copy(f.Centres[g*features:], own.Centres)
		}
	}
	return f
}

// freeSteps returns the largest step of each feature that weighs no more than the average in any row,
// or +Inf if no row has a say.
func freeSteps(steps []float64, w []float32, columns int) []float64 {
	free := slices.Repeat([]float64{math.Inf(1)}, len(steps))
	for row := range slices.Chunk(w, columns) {
		energy := 0.0
		for i, weight := range row {
			term := float64(weight) * steps[i%len(steps)]
			energy += term * term
		}
		average := math.Sqrt(energy / float64(columns))
		for i := 0; average > 0 && i < columns; i++ {
			free[i%len(steps)] = min(free[i%len(steps)], average/math.Abs(float64(row[i])))
		}
	}
	return free
}

// Fits reports whether values at all these exponents can be converted to and from floats.
func Fits(exponents []int) bool { return slices.Max(exponents) <= maxExponent }
