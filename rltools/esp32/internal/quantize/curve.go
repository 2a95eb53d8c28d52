package quantize

import (
	"math"

	"hyperdrone/rltools"
)

const (
	// A table has a cubic for each quarter of a unit, and at most mostQuarters. Positions in it have 27 fractional bits.
	quarterBits  = 25
	mostQuarters = 127
)

// Side is an activation on one side of zero, as kernels/fixed_curve.c describes it.
type Side struct {
	Table                          []int32
	End, Kept, Beyond, ThroughZero uint32
}

// Curve has the side above zero and the one below.
type Curve [2]Side

// shape is a function and its limits below and above zero. An infinite limit stands for x itself.
type shape struct {
	f            func(float64) float64
	below, above float64
}

func sigmoid(x float64) float64  { return 1 / (1 + math.Exp(-x)) }
func softplus(x float64) float64 { return math.Log1p(math.Exp(x)) }

func fastTanh(x float64) float64 {
	c := min(max(x, -3), 3)
	return c * (27 + c*c) / (27 + 9*c*c)
}

func gated(gate func(float64) float64) shape {
	return shape{func(x float64) float64 { return x * gate(x) }, 0, math.Inf(1)}
}

func tanhGELU(a float64) shape {
	return gated(func(x float64) float64 { return sigmoid(2 * a * x * (1 + 0.044715*x*x)) })
}

// shapes has the activations that are read from tables.
var shapes = map[rltools.Activation]shape{
	rltools.Tanh:        {math.Tanh, -1, 1},
	rltools.Sigmoid:     {sigmoid, 0, 1},
	rltools.FastTanh:    {fastTanh, -1, 1},
	rltools.GELURLtools: tanhGELU(1 / math.Sqrt(2*math.Pi)),
	rltools.GELU:        gated(func(x float64) float64 { return math.Erfc(-x/math.Sqrt2) / 2 }),
	rltools.GELUTanh:    tanhGELU(math.Sqrt(2 / math.Pi)),
	rltools.ELU:         {func(x float64) float64 { return max(x, math.Expm1(min(x, 0))) }, -1, math.Inf(1)},
	rltools.SiLU:        gated(sigmoid),
	rltools.Softplus:    {softplus, 0, math.Inf(1)},
	rltools.Mish:        gated(func(x float64) float64 { return math.Tanh(softplus(x)) }),
}

// newCurve returns nil for an activation that needs no table.
func newCurve(f rltools.Activation) *Curve {
	s, tabulated := shapes[f]
	if !tabulated {
		return nil
	}
	return &Curve{newSide(s.f, 1, s.above), newSide(s.f, -1, s.below)}
}

func newSide(f func(float64) float64, direction, limit float64) (s Side) {
	size := func(x float64) float64 { return math.Abs(f(direction * x)) }
	// The table ends where the rest is below a float's last bit, or is next to nothing.
	quarters := quartersUntil(func(x float64) bool {
		asymptote := math.Abs(limit)
		if math.IsInf(limit, 0) {
			asymptote = x
		}
		return math.Abs(size(x)-asymptote) <= max(0x1p-25*asymptote, 0x1p-34)
	})
	s.End = math.Float32bits(float32(math.Copysign(float64(quarters)/4, direction)))
	if s.Beyond = math.Float32bits(float32(limit)); math.IsInf(limit, 0) {
		s.Kept, s.Beyond = math.MaxUint32, 0
	}
	for i := range quarters {
		c := cubicOf(size, i)
		if i == 0 && f(0) == 0 {
			s.ThroughZero = math.Float32bits(float32(direction / 4))
			c = cubicOf(func(x float64) float64 { x = max(x, 0x1p-60); return size(x) / x }, 0)
		}
		// This bounds each step of Horner's rule.
		bound := math.Abs(c[3])
		for k, partial := 2, bound; k >= 0; k-- {
			partial = math.Abs(c[k]) + partial/2
			bound = max(bound, partial)
		}
		exponent := exponentAbove(bound*1.01) - 31
		words := scaled(c, -exponent)
		last := int32(exponent + exponentOffset - 1)
		if f(direction) < 0 {
			last |= 0x100
		}
		words[3] = (words[3]-last+0x100)&^0x1ff | last
		s.Table = append(s.Table, words[:]...)
	}
	return s
}

// quartersUntil returns the number of quarters after which settled is always true.
func quartersUntil(settled func(x float64) bool) int {
	quarters := mostQuarters
	for quarters > 0 && settled(float64(quarters-1)/4) && settled(float64(quarters)/4-0.125) {
		quarters--
	}
	return quarters
}

// cubicOf returns the polynomial in -½ ≤ t ≤ ½ that equals f at both ends of a quarter and at t = ±¼.
func cubicOf(f func(float64) float64, quarter int) [4]float64 {
	parts := func(t float64) (even, odd float64) {
		right, left := f((float64(quarter)+0.5+t)/4), f((float64(quarter)+0.5-t)/4)
		return (right + left) / 2, (right - left) / (2 * t)
	}
	outerEven, outerOdd := parts(0.5)
	innerEven, innerOdd := parts(0.25)
	c2, c3 := (outerEven-innerEven)*16/3, (outerOdd-innerOdd)*16/3
	return [4]float64{outerEven - c2/4, outerOdd - c3/4, c2, c3}
}

func scaled(c [4]float64, bits int) (words [4]int32) {
	for k := range c {
		words[k] = int32(math.Round(math.Ldexp(c[k], bits)))
	}
	return words
}

func cubic(c []int32, x uint32) int32 {
	t := (int32(x&(1<<quarterBits-1)) - 1<<(quarterBits-1)) * 128
	return c[0] + high(c[1]+high(c[2]+high(c[3], t), t), t)
}

func (c *Curve) at(x float32) float32 {
	bits := math.Float32bits(x)
	s := &c[bits>>31]
	if bits >= s.End {
		return math.Float32frombits(bits&s.Kept | s.Beyond)
	}
	position := mantissa(bits) >> (131 - field(bits))
	quarter := s.Table[position>>quarterBits*4:]
	value, exponent := cubic(quarter, position), quarter[3]&0x1ff
	if bits < s.ThroughZero {
		if field(bits) < 8 {
			return 0
		}
		value, exponent = int32(uint64(value)*uint64(mantissa(bits))>>32), exponent+field(bits)-126
	}
	for value |= 1; value < one; value *= 2 {
		exponent--
	}
	return math.Float32frombits(uint32(exponent)<<23 + uint32(value)>>7)
}
