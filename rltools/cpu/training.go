package cpu

import (
	"math"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools/cpu/internal/kernel"
)

func (d *device[T]) SquaredError(gradient, prediction, target backend.Buffer, scale float64) float64 {
	n := prediction.Len()
	d.flat.each = elementwise[T]{a: backend.Host[T](prediction), b: operand[T](target, n), scale: T(scale)}
	return d.spreadSum((*comparing[T])(&d.flat), operand[T](gradient, n))
}

func (d *device[T]) SumSquares(x backend.Buffer) float64 {
	return d.spreadSum((*squaring[T])(&d.flat), backend.Host[T](x))
}

// gradientScale returns an update's norm, the factor that clips it, and whether to go ahead.
func (d *device[T]) gradientScale(op *backend.Update) (norm float64, scale T, ok bool) {
	for i := range op.Runs {
		norm += d.SumSquares(op.Runs[i].Of(op.Gradients))
	}
	if norm = math.Sqrt(norm); norm > op.ClipNorm {
		return norm, T(op.ClipNorm / norm), norm <= op.MaxNorm
	}
	return norm, 1, norm <= op.MaxNorm
}

func (d *device[T]) Adam(op backend.Adam) float64 {
	norm, scale, ok := d.gradientScale(&op.Update)
	for i := 0; ok && i < len(op.Runs); i++ {
		r := &op.Runs[i]
		d.flat.adam = kernel.Adam[T]{
			Gradients: operand[T](r.Of(op.Gradients), r.Length),
			M:         operand[T](r.Of(op.M), r.Length),
			V:         operand[T](r.Of(op.V), r.Length),
			Beta1:     T(op.Beta1), Rest1: T(1 - op.Beta1),
			Beta2: T(op.Beta2), Rest2: T(1 - op.Beta2),
			GradientScale: scale,
			Clamp:         T(op.Clamp),
			Keep:          T(r.Keep),
			StepSize:      T(r.StepSize),
			VarianceScale: T(r.VarianceScale),
			Epsilon:       T(op.Epsilon),
			EpsilonSqrt:   T(op.EpsilonSqrt),
		}
		d.spread((*adamStep[T])(&d.flat), operand[T](r.Of(op.Parameters), r.Length))
	}
	return norm
}

func (d *device[T]) SGD(op backend.SGD) float64 {
	norm, scale, ok := d.gradientScale(&op.Update)
	for i := 0; ok && i < len(op.Runs); i++ {
		r := &op.Runs[i]
		d.flat.sgd = kernel.SGD[T]{
			Gradients:     operand[T](r.Of(op.Gradients), r.Length),
			V:             optional[T](r.Of(op.V), r.Length),
			GradientScale: scale,
			Clamp:         T(op.Clamp),
			Decay:         T(r.Decay),
			Momentum:      T(op.Momentum),
			StepSize:      T(r.StepSize),
			Nesterov:      op.Nesterov,
		}
		d.spread((*sgdStep[T])(&d.flat), operand[T](r.Of(op.Parameters), r.Length))
	}
	return norm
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
