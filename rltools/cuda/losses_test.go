package cuda

import (
	"math"
	"testing"

	"hyperdrone/internal/backend"
)

func TestSums(t *testing.T) {
	for _, n := range awkwardLengths() {
		compare(t, n, tolerance{ulps: 2}, func(r *rig) {
			a, b := r.uniform(n, -1, 1), r.uniform(n, -1, 1)
			r.returned(tolerance{ulps: 1}, r.SquaredError(r.blank(n), a, b, 0.3))
			r.returned(inFloat64, r.SumSquares(a), r.SumSquares(r.uniform(n, 1e37, 1e38)), r.SumAbsDifferences(a, b))
			for _, last := range nonFinite {
				x := r.generate(n, func(i int) float64 { return []float64{1, last}[(i+1)/n] })
				r.returned(exactly, float64(given(r.HasNaN(x), 1)), r.SumAbsDifferences(x, x), r.SumSquares(x))
			}
		})
	}
}

// lossOf fills the rows of weight 0 with NaN, which must stay unread.
func lossOf(r *rig, rows, width int, weighted bool, limit float64) (op backend.Loss, unread func(row int) bool) {
	unread = func(row int) bool { return weighted && row%3 == 1 }
	op = backend.Loss{Rows: rows, Width: width, Scale: 0.7, Gradient: r.blank(rows * width)}
	op.Weights = r.generate(given(weighted, rows), func(row int) float64 { return float64(given(!unread(row), 1)) * r.between(1, 2) })
	op.Prediction = r.generate(rows*width, func(i int) float64 {
		if unread(i / width) {
			return math.NaN()
		}
		return r.between(-limit, limit)
	})
	return op, unread
}

func TestLosses(t *testing.T) {
	for i, s := range awkwardRows() {
		compare(t, s, tolerance{ulps: 1}, func(r *rig) {
			op, _ := lossOf(r, s[0], s[1], i%2 == 0, 2)
			op.Target = r.uniform(s[0]*s[1], -1, 1)
			r.returned(inFloat64, r.Huber(op, 0.8))
		})
		// The CPU's own rounding, of 1 + the other classes, is the floor.
		compare(t, s, tolerance{probabilities.ulps, 1e-8}, func(r *rig) {
			op, unread := lossOf(r, s[0], s[1], i%2 == 1, 15)
			op.Target = r.generate(s[0], func(row int) float64 {
				if unread(row) {
					return -1e9
				}
				return float64(r.random.IntN(s[1]))
			})
			r.returned(tolerance{2, 1e-8}, r.CrossEntropy(op))
		})
	}
}

func TestLossesOfExtremeNumbers(t *testing.T) {
	for _, x := range append([]float64{3e38, -3e38, 1000, 12}, nonFinite...) {
		compare(t, x, probabilities, func(r *rig) {
			loss := func(target ...float64) backend.Loss {
				return backend.Loss{Rows: 1, Width: 3, Scale: 1, Gradient: r.uniform(3, 8, 9), Prediction: r.place(0, x, 1), Target: r.place(target...)}
			}
			r.returned(probabilities, r.CrossEntropy(loss(0)), r.CrossEntropy(loss(1)),
				r.Huber(loss(0, -3e38, 0), 1), r.Huber(loss(0, 0, 0), math.Inf(1)))
		})
	}
}
