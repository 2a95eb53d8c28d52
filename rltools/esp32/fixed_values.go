package esp32

import (
	"slices"

	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/fixed"
)

// integer returns v as int16, if it exists in a form that this node can read.
func (e *emitter) integer(v graph.Value) (fixedValue, bool) {
	x, ok := e.fixed.integers[v.ID]
	return x, ok && e.accepts(e.index, v, len(x.format.Exponents))
}

// operand returns input i as int16. If it exists only as floats, it is rounded to the chosen format.
func (e *emitter) operand(i int, choose func([]fixed.Range) fixed.Format) fixedValue {
	v := e.node.Inputs[i]
	if x, ok := e.integer(v); ok {
		x.keepUntil(e.index)
		return x
	}
	x := fixedValue{e.scratchIn(int16s, "input", v.Width()), choose(e.fixed.extents[v.ID]), e.fixed.inexact[v.ID]}
	if v.ID >= len(e.graph.Inputs) {
		e.check("all_finite", e.in[i], v.Width())
	}
	centres := "NULL"
	if x.format.Centres != nil {
		centres = addTable(e, "input_centres", "what is taken from each feature of the input, at its exponent", x.format.Centres)
	}
	e.run("fixed_from_float", x, e.in[i], e.exponents("input", x.format.Exponents), centres, v.Positions(), v.Features())
	return x
}

// integerOutput reserves the node's output as int16. It takes the place of the floats unless they are read too.
func (e *emitter) integerOutput(exponents []int) fixedValue {
	y := fixedValue{buffer: e.out, format: fixed.Format{Exponents: exponents}}
	if _, float := e.forms(len(exponents)); float {
		y.buffer = e.scratchIn(int16s, "integers", e.out.size)
	} else {
		y.arena = int16s
	}
	return y
}

// publish offers y, which has been computed, to the nodes that read this one.
func (e *emitter) publish(y fixedValue) {
	e.checkExponents(y.format.Exponents)
	e.fixed.integers[e.node.Output.ID] = y
	period := len(y.format.Exponents)
	if _, float := e.forms(period); float {
		e.run("fixed_to_float", e.out, y, e.exponents("output", y.format.Exponents), e.out.size/period, period)
	}
}

func (e *emitter) scratchIn(a arena, what string, size int) *buffer {
	b := e.scratch(what, size)
	b.arena = a
	return b
}

// addTable stores constants that the exporter derived for a node, and returns their name in C.
func addTable[T element](e *emitter, what, remark string, values []T) string {
	return e.store(what, newArray(e.symbol(what), e.node.Label+": "+remark, values))
}

func (e *emitter) exponents(of string, exponents []int) string {
	e.checkExponents(exponents)
	narrowed := make([]int8, len(exponents))
	for i, exponent := range exponents {
		narrowed[i] = int8(exponent)
	}
	return addTable(e, of+"_exponents", "the exponent of each feature of the "+of, narrowed)
}

func (e *emitter) checkExponents(exponents []int) {
	if !fixed.Fits(exponents) && e.err == nil {
		e.err = fault.New(rltools.ErrNotFinite,
			"%s: its values are too large for int16's scales; check its parameters and the calibration", e.node.Label)
	}
}

// shifts stores the right shifts that lead from one set of exponents to another.
func (e *emitter) shifts(what string, from, to []int) (name string, shifts []int8) {
	for i := range from {
		shifts = append(shifts, int8(max(-32, min(to[i]-from[i], 32)))) // beyond that, all shifts act alike
	}
	return addTable(e, what+"_shifts", "the right shift of each feature of the "+what, shifts), shifts
}

// exponentsOf returns the exponents of x's first n elements.
func exponentsOf(x fixedValue, n int) []int {
	return slices.Repeat(x.format.Exponents, n/len(x.format.Exponents))
}

func repeated(exponent, n int) []int { return slices.Repeat([]int{exponent}, n) }
