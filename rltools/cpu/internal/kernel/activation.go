package kernel

import (
	"math"

	"hyperdrone/rltools"
)

const (
	leakySlope        = 0.01
	softplusThreshold = 20
	geluCubic         = 0.044715
	inverseSqrtTwoPi  = 1 / (math.Sqrt2 * math.SqrtPi)
	// Beyond ±saturation every gate is exactly 0 or 1. Clamping there keeps ∞·0 out of the formulas.
	saturation = 1000
)

// formula is an activation in float64. slope takes what backend.NeedsInput says is saved.
type formula struct {
	value, slope func(float64) float64
}

var formulas = [Activations]formula{
	rltools.Identity:    {func(x float64) float64 { return x }, func(float64) float64 { return 1 }},
	rltools.Tanh:        {math.Tanh, tanhSlope},
	rltools.Sigmoid:     {sigmoid, func(y float64) float64 { return y * (1 - y) }},
	rltools.FastTanh:    {fastTanh, tanhSlope},
	rltools.GELURLtools: tanhGELU(inverseSqrtTwoPi),
	rltools.GELU:        gated(normalCDF, func(x float64) float64 { return inverseSqrtTwoPi * math.Exp(-x*x/2) }),
	rltools.GELUTanh:    tanhGELU(2 * inverseSqrtTwoPi),
	rltools.ELU:         {elu, func(y float64) float64 { return min(y, 0) + 1 }},
	rltools.LeakyReLU:   {func(x float64) float64 { return max(x, leakySlope*x) }, leakyReLUSlope},
	rltools.SiLU:        gated(sigmoid, sigmoidSlope),
	rltools.Softplus:    {softplus, softplusSlope},
	rltools.Mish:        gated(mishGate, mishGateSlope),
	rltools.Softsign:    {softsign, softsignSlope},
}

func activate[T rltools.Float](value func(float64) float64) func(y, x []T) {
	return func(y, x []T) {
		for i, v := range x {
			y[i] = T(value(float64(v)))
		}
	}
}

func activateBackward[T rltools.Float](slope func(float64) float64) func(dx, dy, saved []T) {
	return func(dx, dy, saved []T) {
		for i, v := range saved {
			dx[i] = dy[i] * T(slope(float64(v)))
		}
	}
}

// ReLU has loops of its own: a call per element would cost several times the work.
func rectify[T rltools.Float](y, x []T) {
	for i, v := range x {
		y[i] = max(v, 0)
	}
}

// rectifyBackward selects instead of multiplying, because 0·dy would turn the infinite slope of a
// following root into NaN.
func rectifyBackward[T rltools.Float](dx, dy, saved []T) {
	for i, y := range saved {
		d := max(y, 0) // keeps a NaN
		if y > 0 {
			d = dy[i]
		}
		dx[i] = d
	}
}

func clamp[T rltools.Float](x, limit T) T { return min(max(x, -limit), limit) }

// gated is x·gate(x), for a gate that rises from 0 to 1.
func gated(gate, gateSlope func(float64) float64) formula {
	return formula{
		value: func(x float64) float64 { return max(x, -saturation) * gate(clamp(x, saturation)) },
		slope: func(x float64) float64 {
			x = clamp(x, saturation)
			return gate(x) + x*gateSlope(x)
		},
	}
}

// tanhGELU uses ½(1 + tanh u) = σ(2u), which does not cancel for negative u.
func tanhGELU(a float64) formula {
	inner := func(x float64) float64 { return 2 * a * x * (1 + geluCubic*x*x) }
	return gated(
		func(x float64) float64 { return sigmoid(inner(x)) },
		func(x float64) float64 { return sigmoidSlope(inner(x)) * 2 * a * (1 + 3*geluCubic*x*x) },
	)
}

func tanhSlope(y float64) float64 { return (1 - y) * (1 + y) }

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func sigmoidSlope(x float64) float64 {
	e := math.Exp(-math.Abs(x))
	return e / ((1 + e) * (1 + e))
}

func fastTanh(x float64) float64 {
	c := clamp(x, 3)
	return clamp(c*(27+c*c)/(27+9*c*c), 1) // rounding can overshoot just inside ±3
}

func fastSigmoid(x float64) float64 { return 0.5 + 0.5*fastTanh(x/2) }

func normalCDF(x float64) float64 { return math.Erfc(-x/math.Sqrt2) / 2 }

func elu(x float64) float64 {
	if x > 0 {
		return x
	}
	return math.Expm1(x)
}

func leakyReLUSlope(y float64) float64 {
	switch {
	case y > 0:
		return 1
	case y <= 0:
		return leakySlope
	default:
		return y
	}
}

func softplus(x float64) float64 {
	if x > softplusThreshold {
		return x
	}
	return math.Log1p(math.Exp(x))
}

func softplusSlope(x float64) float64 {
	if x > softplusThreshold {
		return 1
	}
	return sigmoid(x)
}

func mishGate(x float64) float64 { return math.Tanh(softplus(x)) }

func mishGateSlope(x float64) float64 {
	c := math.Cosh(softplus(x))
	return sigmoid(x) / (c * c)
}

func softsign(x float64) float64 {
	x = clamp(x, math.MaxFloat64)
	return x / (1 + math.Abs(x))
}

func softsignSlope(x float64) float64 {
	d := 1 / (1 + math.Abs(x))
	return d * d
}
