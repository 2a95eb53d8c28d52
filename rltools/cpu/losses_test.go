package cpu

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/internal/backend"
)

func TestHuber(t *testing.T) {
	nan := math.NaN()
	eachDevice(t, func(r *rig) {
		op := backend.Loss{Rows: 3, Width: 2, Gradient: r.blank(6), Prediction: r.place(2, -4, 3, 6, nan, 1), Target: r.place(1, 1, 1, 1, 1, 1), Scale: 0.5}
		require.True(r.t, math.IsNaN(r.Huber(op, 2)))
		r.expectExactly("unweighted", op.Gradient, 0.5, -1, 1, 1, nan, 0)
		op.Weights = r.place(1, 3, 0)
		require.Equal(r.t, 0.5*(0.5+8+3*(2+8)), r.Huber(op, 2))
		r.expectExactly("weighted", op.Gradient, 0.5, -1, 3, 3, 0, 0)
	})
}

func TestCrossEntropy(t *testing.T) {
	eachDevice(t, func(r *rig) {
		for width := 1; width <= 19; width++ {
			logits, values := r.uniform(3*width, -2, 2)
			labels, weights := []int{width - 1, 0, width / 2}, []float64{2, 0, 0.5}
			op := backend.Loss{
				Rows: 3, Width: width, Gradient: r.blank(3 * width), Prediction: logits, Scale: 0.25,
				Target: r.place(float64(labels[0]), math.NaN(), float64(labels[2])), Weights: r.place(weights...),
			}
			p := func(row int) []float64 { return probabilities(values[row*width:][:width]) }
			loss, _ := dot(0, 3, func(row int) float64 { return -0.25 * weights[row] * math.Log(p(row)[labels[row]]) })
			require.InDelta(r.t, loss, r.CrossEntropy(op), 1e-14)
			r.expect(width, op.Gradient, 4, func(i int) (float64, float64) {
				row, slope := i/width, p(i / width)[i%width]
				if i%width == labels[row] {
					slope--
				}
				return 0.25 * weights[row] * slope, 0.25 * weights[row]
			})
			r.yard.Clear()
		}
		op := backend.Loss{Rows: 2, Width: 2, Gradient: r.blank(4), Prediction: r.place(1e4, -1e4, math.Inf(-1), 3), Target: r.place(1, 1), Scale: 1}
		require.Equal(r.t, 2e4, r.CrossEntropy(op))
		r.expectExactly("extremes", op.Gradient, 1, -1, 0, 0)
	})
}
