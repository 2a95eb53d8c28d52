package main

import (
	"math"
	"slices"

	. "github.com/mmcloughlin/avo/build" //nolint:revive,staticcheck // reads as assembly
	"github.com/mmcloughlin/avo/gotypes"
	. "github.com/mmcloughlin/avo/operand" //nolint:revive,staticcheck // reads as assembly
	"github.com/mmcloughlin/avo/reg"
)

// streams are the pointers that a sweep moves along.
type streams []reg.GPVirtual

func at(pointer reg.GPVirtual) Mem { return Mem{Base: pointer} }

// sweep emits body over n elements: several vectors at a time, then one, then a partial one.
// It destroys n, and leaves each pointer just past its last element.
func (s *isa) sweep(n reg.GPVirtual, pointers streams, body func(*vectors)) {
	s.sweepBy([]int{s.interleave, 1}, n, pointers, body)
}

// sweepLong is sweep for a body that is one long chain of instructions, and needs few registers.
func (s *isa) sweepLong(n reg.GPVirtual, pointers streams, body func(*vectors)) {
	s.sweepBy(slices.Compact([]int{max(3, s.interleave), s.interleave, 1}), n, pointers, body)
}

// sweepBy is sweep with a choice of how many vectors each loop takes. The last count must be 1.
func (s *isa) sweepBy(counts []int, n reg.GPVirtual, pointers streams, body func(*vectors)) {
	for _, count := range counts {
		consume(n, count*s.lanes, func() {
			body(&vectors{isa: s, count: count})
			advance(count*s.bytes(), pointers...)
		})
	}
	ifRemainder(n, func() {
		body(&vectors{isa: s, count: 1, part: s.firstLanes(n), partCount: n})
		for _, p := range pointers {
			LEAQ(Mem{Base: p, Index: n, Scale: floatSize}, p)
		}
	})
}

// vectors emits arithmetic on a few consecutive vectors, their instructions interleaved.
// Only update and addProduct change an operand.
type vectors struct {
	*isa
	count     int
	part      *partial
	partCount reg.GPVirtual
}

// value is one register for each vector, or else a scalar in memory that is broadcast at each use,
// which costs a load and saves a register.
type value struct {
	registers []vector
	scalar    Mem
}

func number(x float64) value { return bits(math.Float32bits(float32(x))) }

func bits(pattern uint32) value { return value{scalar: words(pattern)} }

func parameter(c gotypes.Component) value { return value{scalar: address(c)} }

func (v *vectors) each(emit func(i int) vector) value {
	registers := make([]vector, v.count)
	for i := range registers {
		registers[i] = emit(i)
	}
	return value{registers: registers}
}

func (v *vectors) zeros() value { return v.each(func(int) vector { return v.zero() }) }

// same uses one register for every vector.
func (v *vectors) same(r vector) value { return v.each(func(int) vector { return r }) }

// inside clears the lanes beyond a partial vector.
func (v *vectors) inside(x value) value {
	return v.each(func(i int) vector { return v.only(x.registers[i], v.part) })
}

// update sets sum to sum∘x, and addProduct to sum + a·b, in its own registers.
func (v *vectors) update(instruction func(...Op), sum, x value) {
	for i, r := range x.registers {
		instruction(r, sum.registers[i], sum.registers[i])
	}
}

func (v *vectors) addProduct(sum, a, b value) {
	for i, r := range a.registers {
		VFMADD231PS(b.registers[i], r, sum.registers[i])
	}
}

// held returns registers that hold x and must not be changed.
func (v *vectors) held(x value) []vector {
	if x.registers == nil {
		x = v.same(v.broadcast(x.scalar))
	}
	return x.registers
}

// copyOf returns a new register with vector i of x.
func (v *vectors) copyOf(x value, i int) vector {
	if x.registers == nil {
		return v.broadcast(x.scalar)
	}
	r := v.vector()
	VMOVAPS(x.registers[i], r)
	return r
}

func (v *vectors) read(m Mem) value {
	return v.each(func(i int) vector { return v.load(m.Offset(i*v.bytes()), v.part) })
}

func (v *vectors) write(x value, m Mem) {
	for i, r := range v.held(x) {
		v.store(r, m.Offset(i*v.bytes()), v.part, v.partCount)
	}
}

// binary emits a∘b. Go's assembler lists the second operand first.
func (v *vectors) binary(instruction func(...Op), a, b value) value {
	first, second := v.held(a), v.held(b)
	return v.each(func(i int) vector {
		r := v.vector()
		instruction(second[i], first[i], r)
		return r
	})
}

func (v *vectors) add(a, b value) value { return v.binary(VADDPS, a, b) }
func (v *vectors) sub(a, b value) value { return v.binary(VSUBPS, a, b) }
func (v *vectors) mul(a, b value) value { return v.binary(VMULPS, a, b) }
func (v *vectors) div(a, b value) value { return v.binary(VDIVPS, a, b) }

const signBit = 1 << 31

func (v *vectors) abs(x value) value      { return v.binary(VANDPS, x, bits(signBit-1)) }
func (v *vectors) negate(x value) value   { return v.binary(VXORPS, x, bits(signBit)) }
func (v *vectors) minusAbs(x value) value { return v.binary(VORPS, x, bits(signBit)) }

// withSign gives a magnitude the sign of x.
func (v *vectors) withSign(magnitude, x value) value {
	return v.binary(VORPS, magnitude, v.binary(VANDPS, x, bits(signBit)))
}

// atLeast and atMost keep a NaN in x, because these instructions then return their second operand.
func (v *vectors) atLeast(x, limit value) value { return v.binary(VMAXPS, limit, x) }
func (v *vectors) atMost(x, limit value) value  { return v.binary(VMINPS, limit, x) }

func (v *vectors) clamp(x value, low, high float64) value {
	return v.atMost(v.atLeast(x, number(low)), number(high))
}

func (v *vectors) fused(instruction func(...Op), a, b, c value) value {
	first, second := v.held(a), v.held(b)
	return v.each(func(i int) vector {
		r := v.copyOf(c, i)
		instruction(second[i], first[i], r)
		return r
	})
}

// mulAdd is a·b + c, and subMul is c - a·b, each rounded once.
func (v *vectors) mulAdd(a, b, c value) value { return v.fused(VFMADD231PS, a, b, c) }
func (v *vectors) subMul(c, a, b value) value { return v.fused(VFNMADD231PS, a, b, c) }

func (v *vectors) unary(x value, emit func(from, to Op)) value {
	from := v.held(x)
	return v.each(func(i int) vector {
		r := v.vector()
		emit(from[i], r)
		return r
	})
}

func (v *vectors) sqrt(x value) value {
	return v.unary(x, func(from, to Op) { VSQRTPS(from, to) })
}

func (v *vectors) shiftLeft(x value, places uint8) value {
	return v.unary(x, func(from, to Op) { VPSLLD(U8(places), from, to) })
}

// choose is yes where a and b satisfy the predicate, and no elsewhere, NaN included.
func (v *vectors) choose(a value, predicate uint8, b, yes, no value) value {
	left, right, chosen := v.held(a), v.held(b), v.held(yes)
	return v.each(func(i int) vector {
		r := v.copyOf(no, i)
		v.replaceWhere(left[i], predicate, right[i], chosen[i], r)
		return r
	})
}

// polynomial takes its coefficients lowest power first.
func (v *vectors) polynomial(x value, coefficients []float64) value {
	sum := number(coefficients[len(coefficients)-1])
	for i := len(coefficients) - 2; i >= 0; i-- {
		sum = v.mulAdd(sum, x, number(coefficients[i]))
	}
	return sum
}
