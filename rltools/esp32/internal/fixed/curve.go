package fixed

import "math"

// A Curve has 2^curveBits entries for each unit of its argument.
const curveBits = 5

// Curve is a table of an odd function that levels off, from 0 on, at UnitExponent.
type Curve []int32

// Tanh returns the table of tanh.
func Tanh() Curve { return tabulate(8, math.Tanh) }

// FastTanh returns the table of rltools.FastTanh.
func FastTanh() Curve {
	return tabulate(3, func(x float64) float64 { return x * (27 + x*x) / (27 + 9*x*x) })
}

func tabulate(end int, f func(float64) float64) Curve {
	c := make(Curve, end<<curveBits+1)
	for i := range c {
		c[i] = int32(math.Round(One * f(math.Ldexp(float64(i), -curveBits))))
	}
	return c
}

// At interpolates the function at x, which is at ArgumentExponent.
func (c Curve) At(x int32) int32 {
	magnitude, y := max(x, -x), c[len(c)-1]
	if i := int(magnitude >> 15); i < len(c)-1 {
		y = c[i] + multiply(c[i+1]-c[i], magnitude&0x7fff<<15)
	}
	if x < 0 {
		return -y
	}
	return y
}

// Gate returns ½ + ½·f(x/2), which for tanh is the sigmoid.
func (c Curve) Gate(x int32) int32 { return One/2 + c.At(x/2)/2 }
