package esp32

import (
	"math"

	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/fixed"
)

const (
	// unitExponent is the exponent of an int16 that lies within ±1.
	unitExponent = -15
	// spareBits is the headroom that a layer's output has beyond an input's. A caller can bound the
	// inputs, but cannot see a feature inside saturate.
	spareBits = 1
)

// sums is one position of a node's output, as int32 and before its activation.
type sums struct {
	*buffer
	exponents []int
	// finest holds the least exponent that is worth having in int16. It keeps a feature that was idle
	// in the calibration from saturating as soon as it wakes.
	finest []int
	// bounded says that finest holds every possible value, so that it needs no calibration.
	bounded bool
}

// locator returns the address of the present position in a value with the given features.
type locator = func(address string, features int) string

// finisher simulates what follows the sums of one position. It may overwrite them.
type finisher func(y []float64, sums []int32)

func hasFixedKernel(f rltools.Activation) bool {
	return f == rltools.Identity || f == rltools.ReLU || f == rltools.Tanh || f == rltools.FastTanh || f == rltools.Sigmoid
}

// produce adds the node's output. For each position, compute adds the C that fills s; f follows, and
// then int16 if any reader takes that. Otherwise the floats come straight from s and cannot saturate.
func (e *emitter) produce(s sums, f rltools.Activation, compute func(at locator)) (finish finisher) {
	integer, _ := e.forms(s.size)
	integer = integer && hasFixedKernel(f)
	var y fixedValue
	e.step.repeat(e.node.Output.Positions(), func(at locator) {
		compute(at)
		activate := e.applyCurve(&s, f)
		var store finisher
		if integer {
			y, store = e.storeIntegers(s, f == rltools.ReLU, at)
		} else {
			store = e.storeFloats(s, f == rltools.ReLU, at)
		}
		finish = func(y []float64, sums []int32) { activate(sums); store(y, sums) }
	})
	if integer {
		e.publish(y)
	} else if !hasFixedKernel(f) {
		e.activate(f)
		e.fixed.inexact[e.node.Output.ID] = true
	}
	return finish
}

func (e *emitter) storeIntegers(s sums, relu bool, at locator) (fixedValue, finisher) {
	exponents := make([]int, s.size)
	for j, extent := range e.fixed.extents[e.node.Output.ID] {
		if exponents[j] = s.finest[j]; !s.bounded {
			exponents[j] = max(s.finest[j], extent.Exponent()+spareBits)
		}
	}
	low, lowName := int16(-math.MaxInt16), "-INT16_MAX"
	if relu {
		low, lowName = 0, "0 /* relu */"
	}
	y := e.integerOutput(exponents)
	name, shifts := e.shifts("output", s.exponents, exponents)
	e.run("fixed_narrow", at(y.String(), s.size), s, name, s.size, lowName)
	return y, func(y []float64, sums []int32) {
		for j, v := range sums {
			y[j] = math.Ldexp(float64(max(low, fixed.Narrow(v, int(shifts[j])))), exponents[j])
		}
	}
}

func (e *emitter) storeFloats(s sums, relu bool, at locator) finisher {
	low := int32(-fixed.One)
	if relu {
		e.run("fixed_relu", s, s.size)
		low = 0
	}
	e.run("fixed_sums_to_float", at(e.out.String(), s.size), s, e.exponents("output", s.exponents), s.size)
	return func(y []float64, sums []int32) {
		for j, v := range sums {
			y[j] = float64(fixed.ToFloat(max(low, v), s.exponents[j]))
		}
	}
}
