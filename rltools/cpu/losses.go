package cpu

import (
	"math"

	"hyperdrone/internal/backend"
)

// eachRow sums what loss returns for each row that has weight, scaled as its gradient must be.
func (d *device[T]) eachRow(op *backend.Loss, loss func(row int, gradient, prediction []T, scale float64) float64) (sum float64) {
	weights := optional[T](op.Weights, op.Rows)
	for row := range op.Rows {
		gradient, scale := backend.Host[T](op.Gradient.Block(row, op.Width)), op.Scale
		if weights != nil {
			scale *= float64(weights[row])
		}
		if scale == 0 {
			clear(gradient)
			continue
		}
		sum += scale * loss(row, gradient, backend.Host[T](op.Prediction.Block(row, op.Width)), scale)
	}
	return sum
}

func (d *device[T]) Huber(op backend.Loss, delta float64) float64 {
	return d.eachRow(&op, func(row int, gradient, prediction []T, scale float64) (sum float64) {
		for j, target := range backend.Host[T](op.Target.Block(row, op.Width)) {
			difference := float64(prediction[j]) - float64(target)
			slope := min(max(difference, -delta), delta)
			gradient[j] = T(scale * slope)
			if slope == difference {
				sum += difference * difference / 2
			} else {
				sum += slope * (difference - slope/2)
			}
		}
		return sum
	})
}

func (d *device[T]) CrossEntropy(op backend.Loss) float64 {
	labels := operand[T](op.Target, op.Rows)
	return d.eachRow(&op, func(row int, gradient, logits []T, scale float64) float64 {
		label := int(labels[row])
		largest, factor := softmax(gradient, logits, scale)
		logProbability := float64(logits[label]) - largest - math.Log(factor)
		gradient[label] = T(scale * math.Expm1(logProbability))
		return -logProbability
	})
}
