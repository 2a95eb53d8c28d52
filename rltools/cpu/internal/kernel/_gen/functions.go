// The NEON generator links to this file, so it may use only what both define.

package main

import "math"

const (
	// At expFloor the exponential's scale is exactly 0, and at expCeiling exactly +Inf.
	expFloor, expCeiling = -88, 89
	inverseSqrtTwoPi     = 1 / (math.Sqrt2 * math.SqrtPi)
)

// expTail approximates (eʳ - 1 - r)/r² for |r| ≤ ½ln 2.
var expTail = fit(func(r float64) float64 {
	sum := 0.0
	for n := 20.0; n >= 2; n-- {
		sum = (1 + r*sum) / n
	}
	return sum
}, -math.Ln2/2, math.Ln2/2, 4)

// splitExp writes eˣ as scale·(1 + excess), for x from expFloor to expCeiling.
func (v *vectors) splitExp(x value) (scale, excess value) {
	// Adding this rounds to an integer and leaves it, biased as an exponent, in the lowest bits.
	const rounder = 3<<22 + 127
	const ln2High = 0x1.62e4p-1 // short enough that its multiples are exact
	rounded := v.mulAdd(x, number(math.Log2E), number(rounder))
	n := v.sub(rounded, number(rounder))
	r := v.subMul(v.subMul(x, n, number(ln2High)), n, number(math.Ln2-ln2High))
	tail := v.polynomial(r, expTail)
	excess = v.mulAdd(v.mul(r, r), tail, r)
	return v.shiftLeft(rounded, 23), excess
}

// exp is for x up to 88. It gives 0 where the result would be subnormal, or nearly so.
func (v *vectors) exp(x value) value {
	scale, excess := v.splitExp(v.atLeast(x, number(expFloor)))
	return v.mulAdd(scale, excess, scale)
}

// expm1 is for x from expFloor to 88.
func (v *vectors) expm1(x value) value {
	scale, excess := v.splitExp(x)
	return v.mulAdd(scale, excess, v.sub(scale, number(1)))
}

// onePlusExp is for any x.
func (v *vectors) onePlusExp(x value) value {
	scale, excess := v.splitExp(v.clamp(x, expFloor, expCeiling))
	return v.mulAdd(scale, v.add(excess, number(1)), number(1))
}

func (v *vectors) sigmoid(x value) value { return v.div(number(1), v.onePlusExp(v.negate(x))) }

// sigmoidAndSlope avoids 1-σ, which cancels for large x.
func (v *vectors) sigmoidAndSlope(x value) (sigmoid, slope value) {
	e := v.exp(v.minusAbs(x))
	larger := v.div(number(1), v.add(e, number(1)))
	smaller := v.mul(e, larger)
	return v.choose(x, less, number(0), smaller, larger), v.mul(smaller, larger)
}

// tanh is m/(m+2) with m = expm1(2|x|), which keeps its relative accuracy near 0.
func (v *vectors) tanh(x value) value {
	magnitude := v.atMost(v.abs(x), number(10))
	m := v.expm1(v.add(magnitude, magnitude))
	return v.withSign(v.div(m, v.add(m, number(2))), x)
}

func (v *vectors) fastTanh(x value) value {
	c := v.clamp(x, -3, 3)
	square := v.mul(c, c)
	ratio := v.div(v.mul(c, v.add(square, number(27))), v.mulAdd(square, number(9), number(27)))
	return v.clamp(ratio, -1, 1) // rounding can overshoot just inside ±3
}

func (v *vectors) fastSigmoid(x value) value {
	return v.mulAdd(v.fastTanh(v.mul(x, number(0.5))), number(0.5), number(0.5))
}

// log1pSeries approximates 2·atanh(s)/s as a function of s², for s up to ⅓.
var log1pSeries = fit(func(square float64) float64 {
	return 2 * math.Atanh(math.Sqrt(square)) / math.Sqrt(square)
}, 0, 1.0/9, 5)

// log1p is for x from 0 to 1.
func (v *vectors) log1p(x value) value {
	s := v.div(x, v.add(x, number(2)))
	return v.mul(s, v.polynomial(v.mul(s, s), log1pSeries))
}

const (
	// normalLimit is where the normal density has underflowed.
	normalLimit = 14
	normalKnee  = 3
)

// normalTail approximates Φ(-a)·exp(a²/2)/t as a function of t = 1/(a + normalKnee).
var normalTail = fit(func(t float64) float64 {
	a := 1/t - normalKnee
	return math.Erfc(a/math.Sqrt2) / 2 * math.Exp(a*a/2) / t
}, 1.0/(normalLimit+normalKnee), 1.0/normalKnee, 9)

// normal returns the distribution function Φ(x), and exp(-x²/2), for |x| up to normalLimit.
func (v *vectors) normal(x value) (cdf, bell value) {
	// The exponential would magnify the rounding error of x², so that is corrected afterwards.
	minusHalf := v.mul(x, number(-0.5))
	exponent := v.mul(minusHalf, x)
	excess := v.subMul(exponent, minusHalf, x)
	bell = v.exp(exponent)
	bell = v.subMul(bell, bell, excess)
	shifted := v.add(v.abs(x), number(normalKnee))
	t := v.div(number(1), shifted)
	tail := v.mul(v.mul(v.polynomial(t, normalTail), t), bell)
	return v.choose(x, less, number(0), tail, v.sub(number(1), tail)), bell
}
