package cuda

import (
	"math"
	"testing"

	"hyperdrone/internal/backend"
)

// elementary is relative. CUDA's functions are good to 3 units in the last place.
var elementary = tolerance{ulps: 4}

func TestMath(t *testing.T) {
	special := append([]float64{0, math.Copysign(0, -1)}, nonFinite...)
	for _, n := range awkwardLengths() {
		compare(t, n, elementary, func(r *rig) {
			x, other, dy := r.spiked(n, -20, 20, special...), r.spiked(n, -20, 20, special...), r.uniform(n, -1, 1)
			for f := backend.Exp; f <= backend.Negate; f++ {
				r.Math(f, r.blank(n), x)
				r.MathBackward(f, r.blank(n), dy, x)
			}
			r.Atan2(r.blank(n), x, other)
			r.Atan2Backward(r.blank(n), backend.Buffer{}, dy, x, other)
			r.Atan2Backward(backend.Buffer{}, r.blank(n), dy, x, other)
		})
	}
}

func TestReduce(t *testing.T) {
	for _, s := range awkwardRows() {
		rows, n := s[0], s[0]*s[1]
		compare(t, s, elementary, func(r *rig) {
			// Whole numbers give ties and rows of zeros.
			for _, x := range []backend.Buffer{r.whole(n, -1, 1), r.spiked(n, 1, 2, nonFinite...)} {
				for kind := backend.Sum; kind <= backend.Largest; kind++ {
					y := r.blank(rows)
					r.Reduce(kind, y, x)
					r.ReduceBackward(kind, r.blank(n), r.uniform(rows, -1, 1), x, y)
				}
			}
			r.ReduceBackward(backend.Sum, r.blank(n), r.uniform(rows, -1, 1), backend.Buffer{}, backend.Buffer{})
		})
	}
}
