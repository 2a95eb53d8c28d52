package cpu

import (
	"math"

	"hyperdrone/rltools/cpu/internal/kernel"
	"hyperdrone/rltools/internal/backend"
)

func (d *device[T]) SquaredError(gradient, prediction, target backend.Buffer, scale float64) float64 {
	n := prediction.Len()
	return d.kernels.SquaredError(operand[T](gradient, n), backend.Host[T](prediction), operand[T](target, n), T(scale))
}

func (d *device[T]) SumSquares(x backend.Buffer) float64 {
	return d.kernels.SumSquares(backend.Host[T](x))
}

func (d *device[T]) Adam(op backend.Adam) {
	n := op.Parameters.Len()
	d.kernels.Adam(kernel.Adam[T]{
		Parameters: backend.Host[T](op.Parameters),
		Gradients:  operand[T](op.Gradients, n),
		M:          operand[T](op.M, n),
		V:          operand[T](op.V, n),
		Beta1:      T(op.Beta1), Rest1: T(1 - op.Beta1),
		Beta2: T(op.Beta2), Rest2: T(1 - op.Beta2),
		GradientScale: T(op.GradientScale),
		Clamp:         T(op.Clamp),
		Keep:          T(op.Keep),
		StepSize:      T(op.StepSize),
		VarianceScale: T(op.VarianceScale),
		Epsilon:       T(op.Epsilon),
		EpsilonSqrt:   T(op.EpsilonSqrt),
	})
}

func (d *device[T]) SGD(op backend.SGD) {
	parameters := backend.Host[T](op.Parameters)
	gradients, velocity := operand[T](op.Gradients, len(parameters)), optional[T](op.V, len(parameters))
	scale, clamp, lr, momentum, decay := T(op.GradientScale), T(op.Clamp), T(op.LR), T(op.Momentum), T(op.Decay)
	for i, theta := range parameters {
		step := min(max(scale*gradients[i], -clamp), clamp) + decay*theta
		if velocity != nil {
			v := momentum*velocity[i] + step
			if math.Abs(float64(v)) < 0x1p-126 {
				v = 0 // a decaying velocity would otherwise stay denormal, and slow, for ever
			}
			if velocity[i] = v; op.Nesterov {
				v = momentum*v + step
			}
			step = v
		}
		parameters[i] = theta - lr*step
	}
}

func (d *device[T]) SumAbsDifferences(a, b backend.Buffer) (sum float64) {
	other := operand[T](b, a.Len())
	for i, v := range backend.Host[T](a) {
		if v != other[i] { // equal infinities do not differ
			sum += math.Abs(float64(v) - float64(other[i]))
		}
	}
	return sum
}

// HasNaN relies on squares being unable to cancel, so that only a NaN gives a NaN.
func (d *device[T]) HasNaN(x backend.Buffer) bool { return math.IsNaN(d.SumSquares(x)) }
