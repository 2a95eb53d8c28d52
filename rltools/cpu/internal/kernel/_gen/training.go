package main

import (
	. "github.com/mmcloughlin/avo/build" //nolint:revive,staticcheck // reads as assembly
	"github.com/mmcloughlin/avo/gotypes"
)

func (s *isa) blend() string {
	return s.function("Blend", "func(y, x []float32, a, b float32)", func() {
		y, x := word(Param("y").Base()), word(Param("x").Base())
		s.sweep(word(Param("x").Len()), streams{y, x}, func(v *vectors) {
			v.write(v.mulAdd(parameter(Param("a")), v.read(at(x)), v.mul(parameter(Param("b")), v.read(at(y)))), at(y))
		})
	})
}

func (s *isa) adam() string {
	return s.function("Adam", "func(a Adam[float32])", func() {
		a := Param("a")
		field := func(name string) value { return parameter(a.Field(name)) }
		theta, gradients := word(a.Field("Parameters").Base()), word(a.Field("Gradients").Base())
		first, second := word(a.Field("M").Base()), word(a.Field("V").Base())
		s.sweepLong(word(a.Field("Parameters").Len()), streams{theta, gradients, first, second}, func(v *vectors) {
			g := v.clipped(v.read(at(gradients)), a)
			fresh := v.mul(g, field("Rest1"))
			v.write(v.flush(v.mulAdd(v.read(at(first)), field("Beta1"), fresh)), at(first))
			fresh = v.mul(v.mul(g, field("Rest2")), g)
			variance := v.flush(v.mulAdd(v.read(at(second)), field("Beta2"), fresh))
			v.write(variance, at(second))
			deviation := v.sqrt(v.atLeast(v.mul(variance, field("VarianceScale")), field("EpsilonSqrt")))
			direction := v.div(v.read(at(first)), v.add(deviation, field("Epsilon")))
			v.write(v.subMul(v.mul(v.read(at(theta)), field("Keep")), direction, field("StepSize")), at(theta))
		})
	})
}

func (s *isa) sgd() string {
	return s.function("SGD", "func(s SGD[float32])", func() {
		op, done := Param("s"), newLabel("done")
		field := func(name string) value { return parameter(op.Field(name)) }
		theta, gradients, velocity := word(op.Field("Parameters").Base()), word(op.Field("Gradients").Base()), word(op.Field("V").Base())
		descend := func(direction func(v *vectors, g value) value) {
			s.sweep(word(op.Field("Parameters").Len()), streams{theta, gradients, velocity}, func(v *vectors) {
				old := v.read(at(theta))
				g := v.mulAdd(old, field("Decay"), v.clipped(v.read(at(gradients)), op))
				v.write(v.subMul(old, direction(v, g), field("StepSize")), at(theta))
			})
			JMP(done)
		}
		accelerate := func(v *vectors, g value) value {
			next := v.flush(v.mulAdd(v.read(at(velocity)), field("Momentum"), g))
			v.write(next, at(velocity))
			return next
		}
		ifNotNil(op.Field("V").Base(), func() {
			ifTrue(op.Field("Nesterov"), func() {
				descend(func(v *vectors, g value) value { return v.mulAdd(accelerate(v, g), field("Momentum"), g) })
			})
			descend(accelerate)
		})
		descend(func(_ *vectors, g value) value { return g })
		place(done)
	})
}

// clipped applies an optimizer's GradientScale and Clamp.
func (v *vectors) clipped(g value, optimizer gotypes.Component) value {
	limit := parameter(optimizer.Field("Clamp"))
	return v.atLeast(v.atMost(v.mul(g, parameter(optimizer.Field("GradientScale"))), limit), v.negate(limit))
}

// flush turns subnormal numbers into zero.
func (v *vectors) flush(x value) value {
	return v.choose(v.abs(x), less, number(0x1p-126), number(0), x)
}

func (s *isa) sumSquares() string {
	return s.function("SumSquares", "func(x []float32) float64", func() {
		x, sum := word(Param("x").Base()), s.newSquareSum()
		s.sweep(word(Param("x").Len()), streams{x}, func(v *vectors) { sum.add(v.read(at(x))) })
		sum.result()
	})
}

func (s *isa) squaredError() string {
	return s.function("SquaredError", "func(gradient, prediction, target []float32, scale float32) float64", func() {
		gradient, prediction, target := word(Param("gradient").Base()), word(Param("prediction").Base()), word(Param("target").Base())
		sum := s.newSquareSum()
		s.sweep(word(Param("prediction").Len()), streams{gradient, prediction, target}, func(v *vectors) {
			difference := v.sub(v.read(at(prediction)), v.read(at(target)))
			v.write(v.mul(difference, parameter(Param("scale"))), at(gradient))
			sum.add(difference)
		})
		sum.result()
	})
}

// squareSum sums squares in float64, with a register for each half of each vector.
type squareSum struct {
	*isa
	sums []vector
}

func (s *isa) newSquareSum() squareSum {
	q := squareSum{isa: s}
	for range 2 * s.interleave {
		q.sums = append(q.sums, s.zero())
	}
	return q
}

func (q squareSum) add(x value) {
	for i, r := range x.registers {
		for j, half := range []vector{r, q.upperHalf(r, q.lanes)} {
			wide := q.vector()
			VCVTPS2PD(narrow(half, q.lanes/2), wide)
			VFMADD231PD(wide, wide, q.sums[2*i+j])
		}
	}
}

func (q squareSum) result() {
	total := q.sums[0]
	for _, sum := range q.sums[1:] {
		VADDPD(sum, total, total)
	}
	q.fold(total, 2, VADDPD)
	VMOVSD(total.AsX(), address(ReturnIndex(0)))
}
