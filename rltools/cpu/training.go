package cpu

import (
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
