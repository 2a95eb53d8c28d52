package main

import "github.com/mmcloughlin/avo/gotypes"

func blend() string {
	return function("Blend", "func(y, x []float32, a, b float32)", func() {
		y, x, a, b := word(param("y").Base()), word(param("x").Base()), parameter(param("a")), parameter(param("b"))
		sweep(word(param("x").Len()), streams{y, x}, func(v *vectors) {
			v.write(v.mulAdd(a, v.read(x), v.mul(b, v.read(y))), y)
		})
	})
}

func adam() string {
	return function("Adam", "func(a Adam[float32])", func() {
		field := param("a").Field
		setting := func(name string) value { return parameter(field(name)) }
		theta, gradients := word(field("Parameters").Base()), word(field("Gradients").Base())
		first, second := word(field("M").Base()), word(field("V").Base())
		clip, keep, stepSize := clipper(param("a")), setting("Keep"), setting("StepSize")
		beta1, rest1, beta2, rest2 := setting("Beta1"), setting("Rest1"), setting("Beta2"), setting("Rest2")
		varianceScale, epsilon, epsilonSqrt := setting("VarianceScale"), setting("Epsilon"), setting("EpsilonSqrt")
		sweep(word(field("Parameters").Len()), streams{theta, gradients, first, second}, func(v *vectors) {
			g := clip(v, v.read(gradients))
			m := v.flush(v.mulAdd(v.read(first), beta1, v.mul(g, rest1)))
			v.write(m, first)
			variance := v.flush(v.mulAdd(v.read(second), beta2, v.mul(v.mul(g, rest2), g)))
			v.write(variance, second)
			deviation := v.sqrt(v.atLeast(v.mul(variance, varianceScale), epsilonSqrt))
			direction := v.div(m, v.add(deviation, epsilon))
			v.write(v.subMul(v.mul(v.read(theta), keep), direction, stepSize), theta)
		})
	})
}

func sgd() string {
	return function("SGD", "func(s SGD[float32])", func() {
		field := param("s").Field
		theta, gradients, velocity := word(field("Parameters").Base()), word(field("Gradients").Base()), word(field("V").Base())
		clip, decay, momentum, stepSize := clipper(param("s")), parameter(field("Decay")), parameter(field("Momentum")), parameter(field("StepSize"))
		descend := func(direction formula) {
			sweep(word(field("Parameters").Len()), streams{theta, gradients, velocity}, func(v *vectors) {
				old := v.read(theta)
				g := v.mulAdd(old, decay, clip(v, v.read(gradients)))
				v.write(v.subMul(old, direction(v, g), stepSize), theta)
			})
		}
		accelerate := func(v *vectors, g value) value {
			next := v.flush(v.mulAdd(v.read(velocity), momentum, g))
			v.write(next, velocity)
			return next
		}
		ifNotZero(velocity, func() {
			ifNotZero(flag(field("Nesterov")), func() {
				descend(func(v *vectors, g value) value { return v.mulAdd(accelerate(v, g), momentum, g) })
				plain("RET")
			})
			descend(accelerate)
			plain("RET")
		})
		descend(func(_ *vectors, g value) value { return g })
	})
}

// clipper loads an optimizer's GradientScale and Clamp, and returns what applies them.
func clipper(optimizer gotypes.Component) formula {
	scale, limit := parameter(optimizer.Field("GradientScale")), parameter(optimizer.Field("Clamp"))
	floor := same(fneg.of(limit.registers[0]))
	return func(v *vectors, g value) value { return v.atLeast(v.atMost(v.mul(g, scale), limit), floor) }
}

// flush turns subnormal numbers into zero.
func (v *vectors) flush(x value) value {
	return v.choose(v.abs(x), less, number(0x1p-126), number(0), x)
}

func sumSquares() string {
	return function("SumSquares", "func(x []float32) float64", func() {
		x, sum := word(param("x").Base()), newSquareSum()
		sweep(word(param("x").Len()), streams{x}, func(v *vectors) { sum.add(v.read(x)) })
		sum.result()
	})
}

func squaredError() string {
	return function("SquaredError", "func(gradient, prediction, target []float32, scale float32) float64", func() {
		gradient, prediction, target := word(param("gradient").Base()), word(param("prediction").Base()), word(param("target").Base())
		sum, scale := newSquareSum(), parameter(param("scale"))
		sweep(word(param("prediction").Len()), streams{gradient, prediction, target}, func(v *vectors) {
			difference := v.sub(v.read(prediction), v.read(target))
			v.write(v.mul(difference, scale), gradient)
			sum.add(difference)
		})
		sum.result()
	})
}

// widened returns x in float64, with a register for each half of each vector.
func widened(x value) (halves []*register) {
	for _, r := range x.registers {
		halves = append(halves, widenLow.of(r), widenHigh.of(r))
	}
	return halves
}

// total returns the sum of all the float64s, in the first lane.
func total(halves []*register) *register {
	for len(halves) > 1 {
		halves = append(halves[2:], faddDoubles.of(halves[0], halves[1]))
	}
	return addHalves.of(halves[0])
}

// squareSum sums squares in float64.
type squareSum []*register

func newSquareSum() squareSum { return (&vectors{count: 2 * interleave}).zeros().registers }

func (q squareSum) add(x value) {
	for i, half := range widened(x) {
		fmlaDoubles.on(q[i], half, half)
	}
}

func (q squareSum) result() { plain("FMOVD %v, %s", total(q), address(layouts.ReturnIndex(0))) }
