// The NEON generator links to this file, so it may use only what both define.

package main

const (
	leakySlope = 0.01
	geluCubic  = 0.044715
	// Beyond these limits a gate is exactly 0 or 1. Clamping there keeps ∞·0 out of the formulas.
	geluLimit = 20
	siluLimit = 100
	mishLimit = 20
)

type formula func(v *vectors, x value) value

// activation mirrors the plain Go formulas. slope takes what backend.NeedsInput says is saved.
type activation struct {
	name         string // in package rltools
	value, slope formula
}

var activations = []activation{
	{"Identity", func(_ *vectors, x value) value { return x }, func(*vectors, value) value { return number(1) }},
	{"ReLU", relu, nil},
	{"Tanh", (*vectors).tanh, tanhSlope},
	{"Sigmoid", (*vectors).sigmoid, sigmoidSlope},
	{"FastTanh", (*vectors).fastTanh, tanhSlope},
	tanhGELU("GELURLtools", inverseSqrtTwoPi),
	{"GELU", gelu, geluSlope},
	tanhGELU("GELUTanh", 2*inverseSqrtTwoPi),
	{"ELU", elu, func(v *vectors, y value) value { return v.add(v.atMost(y, number(0)), number(1)) }},
	{"LeakyReLU", func(v *vectors, x value) value { return v.atLeast(x, v.mul(x, number(leakySlope))) }, leakyReLUSlope},
	{"SiLU", silu, siluSlope},
	{"Softplus", softplus, (*vectors).sigmoid},
	{"Mish", mish, mishSlope},
	{"Softsign", softsign, softsignSlope},
}

// backward returns dy times the slope. ReLU selects instead, as in rectifyBackward.
func (f activation) backward(v *vectors, saved value, dy func() value) value {
	if f.slope == nil {
		return v.choose(number(0), less, saved, dy(), relu(v, saved))
	}
	slope := f.slope(v, saved)
	return v.mul(dy(), slope)
}

func relu(v *vectors, x value) value { return v.atLeast(x, number(0)) }

func tanhSlope(v *vectors, y value) value { return v.subMul(number(1), y, y) }

func sigmoidSlope(v *vectors, y value) value { return v.subMul(y, y, y) }

// tanhGELU uses ½(1 + tanh u) = σ(2u), which does not cancel for negative u.
func tanhGELU(name string, a float64) activation {
	quadratic := func(v *vectors, x value, constant, square float64) value {
		return v.mulAdd(v.mul(x, x), number(square), number(constant))
	}
	return activation{
		name: name,
		value: func(v *vectors, x value) value {
			x = v.atLeast(x, number(-geluLimit))
			return v.div(x, v.onePlusExp(v.mul(x, quadratic(v, x, -2*a, -2*a*geluCubic))))
		},
		slope: func(v *vectors, x value) value {
			x = v.clamp(x, -geluLimit, geluLimit)
			gate, slope := v.sigmoidAndSlope(v.mul(x, quadratic(v, x, 2*a, 2*a*geluCubic)))
			return v.mulAdd(v.mul(x, quadratic(v, x, 2*a, 6*a*geluCubic)), slope, gate)
		},
	}
}

func gelu(v *vectors, x value) value {
	x = v.atLeast(x, number(-normalLimit))
	cdf, _ := v.normal(v.atMost(x, number(normalLimit)))
	return v.mul(x, cdf)
}

func geluSlope(v *vectors, x value) value {
	x = v.clamp(x, -normalLimit, normalLimit)
	cdf, bell := v.normal(x)
	return v.mulAdd(v.mul(x, number(inverseSqrtTwoPi)), bell, cdf)
}

func elu(v *vectors, x value) value {
	return v.choose(number(0), less, x, x, v.expm1(v.clamp(x, expFloor, 0)))
}

func leakyReLUSlope(v *vectors, y value) value {
	return v.choose(number(0), less, y, number(1), v.choose(y, lessEqual, number(0), number(leakySlope), y))
}

func silu(v *vectors, x value) value {
	x = v.atLeast(x, number(-siluLimit))
	return v.div(x, v.onePlusExp(v.negate(x)))
}

func siluSlope(v *vectors, x value) value {
	x = v.clamp(x, -siluLimit, siluLimit)
	gate, slope := v.sigmoidAndSlope(x)
	return v.mulAdd(x, slope, gate)
}

func softplus(v *vectors, x value) value {
	rest := v.log1p(v.exp(v.minusAbs(x)))
	return v.add(relu(v, x), rest)
}

// With e = eˣ and w = e(e+2), Mish's gate tanh(softplus x) is w/(w+2).
func mish(v *vectors, x value) value {
	x = v.atLeast(x, number(expFloor))
	e := v.exp(v.atMost(x, number(mishLimit)))
	w := v.mul(e, v.add(e, number(2)))
	return v.mul(x, v.div(w, v.add(w, number(2))))
}

// The gate's slope is 4e(e+1)/(w+2)².
func mishSlope(v *vectors, x value) value {
	x = v.clamp(x, expFloor, mishLimit)
	e := v.exp(x)
	w := v.mul(e, v.add(e, number(2)))
	denominator := v.add(w, number(2))
	scaledSlope := v.div(v.mulAdd(e, e, e), denominator)
	return v.div(v.mulAdd(v.mul(x, number(4)), scaledSlope, w), denominator)
}

func softsign(v *vectors, x value) value {
	x = v.clamp(x, -1e30, 1e30)
	return v.div(x, v.add(v.abs(x), number(1)))
}

func softsignSlope(v *vectors, x value) value {
	d := v.div(number(1), v.add(v.abs(x), number(1)))
	return v.mul(d, d)
}
