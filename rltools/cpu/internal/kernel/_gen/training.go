package main

import (
	. "github.com/mmcloughlin/avo/build" //nolint:revive,staticcheck // reads as assembly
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
		s.sweep(word(a.Field("Parameters").Len()), streams{theta, gradients, first, second}, func(v *vectors) {
			flush := func(x value) value { return v.choose(v.abs(x), less, number(0x1p-126), number(0), x) }
			g := v.mul(v.read(at(gradients)), field("GradientScale"))
			g = v.atLeast(v.atMost(g, field("Clamp")), v.negate(field("Clamp")))
			m := flush(v.mulAdd(v.read(at(first)), field("Beta1"), v.mul(g, field("Rest1"))))
			v.write(m, at(first))
			variance := flush(v.mulAdd(v.read(at(second)), field("Beta2"), v.mul(v.mul(g, field("Rest2")), g)))
			v.write(variance, at(second))
			deviation := v.sqrt(v.atLeast(v.mul(variance, field("VarianceScale")), field("EpsilonSqrt")))
			direction := v.div(m, v.add(deviation, field("Epsilon")))
			v.write(v.subMul(v.mul(v.read(at(theta)), field("Keep")), direction, field("StepSize")), at(theta))
		})
	})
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

// squareSum gathers squares in float64, with a register for each half of each vector.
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
