package cpu

import (
	"math"
	"testing"

	"hyperdrone/internal/backend"
)

func TestCopyColumns(t *testing.T) {
	eachDevice(t, func(r *rig) {
		dst := r.place(0, 0, 0, 0, 0, 0, 0, 0)
		r.CopyColumns(backend.CopyColumns{
			Rows: 2, Columns: 2, Dst: dst, DstWidth: 4, DstColumn: 2, Src: r.place(1, 2, 3, 4, 5, 6), SrcWidth: 3, SrcColumn: 1,
		})
		r.expectExactly("columns", dst, 0, 0, 2, 3, 0, 0, 5, 6)
	})
}

// probabilities is the softmax of moderate logits.
func probabilities(logits []float64) []float64 {
	sum, _ := dot(0, len(logits), func(k int) float64 { return math.Exp(logits[k]) })
	p := make([]float64, len(logits))
	for i, logit := range logits {
		p[i] = math.Exp(logit) / sum
	}
	return p
}

func TestSoftmax(t *testing.T) {
	eachDevice(t, func(r *rig) {
		for width := 1; width <= 19; width++ {
			x, xs := r.uniform(3*width, -2, 2)
			dy, dys := r.uniform(3*width, -1, 1)
			y, dx := r.blank(3*width), r.blank(3*width)
			r.Softmax(y, x, width, 0)
			r.expect(width, y, 8, func(i int) (float64, float64) {
				p := probabilities(xs[i-i%width:][:width])[i%width]
				return p, p
			})
			ys := r.read(y)
			r.SoftmaxBackward(dx, dy, y, width)
			r.expect(width, dx, 4, func(i int) (float64, float64) {
				return dot(ys[i]*dys[i], width, func(k int) float64 { return -ys[i] * ys[i-i%width+k] * dys[i-i%width+k] })
			})
			r.yard.Clear()
		}
		nan, y := math.NaN(), r.blank(8)
		r.Softmax(y, r.place(1e30, 1e30, -1e30, 0, math.Inf(-1), -1e4, 1, nan), 2, 0)
		r.expectExactly("extremes", y, 0.5, 0.5, 0, 1, 0, 1, nan, nan)
		r.Softmax(y, r.place(1, nan, 2, 2, 3, 3, -4, 1e30), 2, 3)
		r.expectExactly("causal", y, 1, 0, 0.5, 0.5, 0.5, 0.5, 1, 0)
	})
}

func TestArgMax(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	eachDevice(t, func(r *rig) {
		y := r.blank(5)
		r.ArgMax(y, r.place(1, 2, 3, 1, 5, 5, -inf, -inf, -inf, inf, nan, 0, math.Copysign(0, -1), 0, -1), 3)
		r.expectExactly("indices", y, 2, 1, 0, nan, 0)
	})
}

func TestGather(t *testing.T) {
	nan := math.NaN()
	eachDevice(t, func(r *rig) {
		table, indices, y := r.place(1, 2, 3, 4, 5, 6), r.place(2, 0, 2, 3, -1, nan), r.place(make([]float64, 12)...)
		r.Gather(y, table, indices)
		r.expectExactly("rows", y, 5, 6, 1, 2, 5, 6, nan, nan, nan, nan, nan, nan)
		r.GatherBackward(table, r.place(10, 20, 30, 40, 50, 60, 7, 7, 7, 7, 7, 7), indices)
		r.expectExactly("gradient", table, 31, 42, 3, 4, 65, 86)
	})
}
