package kernel

import (
	"math"
	"unsafe"

	"hyperdrone/rltools"
)

// Adam holds the operands of backend.Adam.
type Adam[T rltools.Float] struct {
	Parameters, Gradients, M, V []T
	Beta1, Beta2                T
	Rest1, Rest2                T // 1-β, subtracted before rounding to T
	GradientScale, Clamp        T
	Keep, StepSize              T
	VarianceScale               T
	Epsilon, EpsilonSqrt        T
}

func adam[T rltools.Float](a Adam[T]) {
	smallestNormal := 0x1p-1022
	if unsafe.Sizeof(T(0)) == 4 {
		smallestNormal = 0x1p-126
	}
	// A decaying moment would otherwise stay subnormal permanently, and slow every step.
	flush := func(x T) T {
		if math.Abs(float64(x)) < smallestNormal {
			return 0
		}
		return x
	}
	for i, parameter := range a.Parameters {
		g := clamp(a.GradientScale*a.Gradients[i], a.Clamp)
		m := flush(a.Beta1*a.M[i] + a.Rest1*g)
		v := flush(a.Beta2*a.V[i] + a.Rest2*g*g)
		deviation := T(math.Sqrt(float64(max(v*a.VarianceScale, a.EpsilonSqrt))))
		a.M[i], a.V[i] = m, v
		a.Parameters[i] = a.Keep*parameter - a.StepSize*(m/(deviation+a.Epsilon))
	}
}

// SGD holds the operands of backend.SGD. V is nil without momentum.
type SGD[T rltools.Float] struct {
	Parameters, Gradients, V  []T
	GradientScale, Clamp      T
	Decay, Momentum, StepSize T
	Nesterov                  bool
}

func sgd[T rltools.Float](s SGD[T]) {
	for i, theta := range s.Parameters {
		step := clamp(s.GradientScale*s.Gradients[i], s.Clamp) + s.Decay*theta
		if s.V != nil {
			v := s.Momentum*s.V[i] + step
			if math.Abs(float64(v)) < 0x1p-126 {
				v = 0 // a decaying velocity would otherwise stay denormal, and slow, for ever
			}
			if s.V[i] = v; s.Nesterov {
				v = s.Momentum*v + step
			}
			step = v
		}
		s.Parameters[i] = theta - s.StepSize*step
	}
}

func blend[T rltools.Float](y, x []T, a, b T) {
	for i, v := range x {
		y[i] = a*v + b*y[i]
	}
}

func squaredError[T rltools.Float](gradient, prediction, target []T, scale T) float64 {
	sum := 0.0
	for i, p := range prediction {
		difference := p - target[i]
		gradient[i] = scale * difference
		sum += float64(difference) * float64(difference)
	}
	return sum
}

func sumSquares[T rltools.Float](x []T) float64 {
	sum := 0.0
	for _, v := range x {
		sum += float64(v) * float64(v)
	}
	return sum
}
