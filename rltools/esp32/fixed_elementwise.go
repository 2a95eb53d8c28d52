package esp32

import (
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/fixed"
)

// addBits is how much finer a sum is than the coarser of its two int16 terms.
const addBits = 13

func (e *emitter) fixedAdd(op graph.Binary) {
	features := e.node.Output.Features()
	// A term that exists only as floats gains nothing from being finer than the other.
	other, ok := e.integer(e.node.Inputs[0])
	if !ok {
		other, _ = e.integer(e.node.Inputs[1])
	}
	choose := func(extents []fixed.Range) fixed.Format {
		exponents := exponentsOf(other, features)
		for j, extent := range extents {
			exponents[j] = max(exponents[j], extent.Exponent())
		}
		return fixed.Format{Exponents: exponents}
	}
	a, b := e.operand(0, choose), e.operand(1, choose)
	s := sums{buffer: e.scratchIn(int32s, "sums", features)}
	for j := range features {
		coarser := max(a.format.Exponent(j), b.format.Exponent(j))
		s.exponents, s.finest = append(s.exponents, coarser-addBits), append(s.finest, coarser)
	}
	aName, aShifts := e.shifts("augend", exponentsOf(a, features), s.exponents)
	bName, bShifts := e.shifts("addend", exponentsOf(b, features), s.exponents)
	finish := e.produce(s, op.Activation, func(at locator) {
		e.run("fixed_add", s, at(a.String(), features), aName, at(b.String(), features), bName, features)
	})
	e.simulateWith(op.Activation, func(r row) {
		qa, qb, y := r.load(0, a), r.load(1, b), make([]int32, features)
		for i := 0; i < len(qa); i += features {
			for j := range y {
				y[j] = fixed.Rescale(int32(qa[i+j]), int(aShifts[j])) + fixed.Rescale(int32(qb[i+j]), int(bShifts[j]))
			}
			finish(r.out[i:], y)
		}
	})
}

func (e *emitter) fixedActivation(op graph.Activate) {
	x, features := e.operand(0, nil), e.node.Output.Features()
	exponents := exponentsOf(x, features)
	s := sums{buffer: e.scratchIn(int32s, "sums", features), exponents: exponents, finest: exponents, bounded: true}
	finish := e.produce(s, op.Function, func(at locator) { e.run("fixed_widen", s, at(x.String(), features), features) })
	e.simulateWith(op.Function, func(r row) {
		q, y := r.load(0, x), make([]int32, features)
		for i := 0; i < len(q); i += features {
			for j := range y {
				y[j] = int32(q[i+j])
			}
			finish(r.out[i:], y)
		}
	})
}

// fixedReshape lends the input's memory to the output.
func (e *emitter) fixedReshape() {
	x := e.operand(0, nil)
	if _, float := e.forms(len(x.format.Exponents)); !float {
		e.out.arena = int16s
		e.out.placeIn(x.buffer, 0)
		e.step.add("/* Read where it lies, at %s. */", x)
	}
	e.publish(x)
	e.simulateWith(rltools.Identity, func(r row) { copy(r.out, r.in[0]) })
}
