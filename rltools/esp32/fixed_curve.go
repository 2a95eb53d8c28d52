package esp32

import (
	"fmt"

	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/fixed"
)

// curve returns the table of Tanh or FastTanh, and the two arguments that pass it to a kernel.
// All nodes share one copy.
func (e *emitter) curve(f rltools.Activation) (table fixed.Curve, arguments string) {
	table, name := e.fixed.curves[f], f.String()+"_table"
	if table == nil {
		if table = fixed.Tanh(); f == rltools.FastTanh {
			table = fixed.FastTanh()
		}
		e.fixed.curves[f] = table
		e.weights = append(e.weights, newArray(name, f.String()+" from 0 on, 32 entries to the unit, at the exponent -30", table))
	}
	return table, fmt.Sprintf("%s, %d", name, len(table)-1)
}

// align brings sums to the exponent that the tables take, and returns its simulation.
func (e *emitter) align(what string, s sums) func([]int32) {
	name, shifts := e.shifts(what, s.exponents, repeated(fixed.ArgumentExponent, s.size))
	e.run("fixed_align", s, name, s.size)
	return func(sums []int32) {
		for j, v := range sums {
			sums[j] = fixed.Rescale(v, int(shifts[j]))
		}
	}
}

// applyCurve applies f to s if f comes from a table, and returns its simulation.
func (e *emitter) applyCurve(s *sums, f rltools.Activation) func([]int32) {
	kernel, look := "fixed_tanh", fixed.Curve.At
	switch f {
	case rltools.Tanh, rltools.FastTanh:
	case rltools.Sigmoid:
		kernel, look, f = "fixed_sigmoid", fixed.Curve.Gate, rltools.Tanh
	default:
		return func([]int32) {}
	}
	align := e.align("sums", *s)
	table, arguments := e.curve(f)
	e.run(kernel, s, s.size, arguments)
	s.exponents, s.finest, s.bounded = repeated(fixed.UnitExponent, s.size), repeated(unitExponent, s.size), true
	return func(sums []int32) {
		align(sums)
		for j, v := range sums {
			sums[j] = look(table, v)
		}
	}
}
