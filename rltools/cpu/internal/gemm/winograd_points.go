package gemm

import "hyperdrone/rltools/cpu/internal/kernel"

// Winograd's F(2×2, 3×3) computes a tile of 2×2 outputs with 16 multiplications for each pair of
// channels, instead of 36. Inputs and weights are transformed to 16 points, each point is a matrix
// product over the channels, and the sums are transformed back.
//
// At stride 2 it takes 25. Along one axis, with inputs d and weights g, the two outputs share a product:
//
//	y0 = (d0-d2)·g0 + d1·g1 + d2·(g0+g2)
//	y1 = d2·(g0+g2) + d3·g1 + (d4-d2)·g2
//
// Larger tiles would save more, but would let an input's size or NaN reach outputs beyond its windows.

// point says what becomes of one point of the inputs.
type point struct {
	// It is multiplied by this point of the weights, and sets this sum or adds to it.
	weights, sum int
	adds         bool
	// shared says that every output of a tile takes it once, which makes it the place for the bias.
	shared bool
	// lower says that it reaches only the lower two outputs.
	lower bool
}

// pointsByStride is for strides 1 and 2.
var pointsByStride = [2][]point{
	onBothAxes([]point{{weights: 0, sum: 0}, {weights: 1, sum: 1, shared: true}, {weights: 2, sum: 2}, {weights: 3, sum: 3, lower: true}}),
	onBothAxes([]point{
		{weights: 0, sum: 0}, {weights: 1, sum: 0, adds: true}, {weights: 2, sum: 1, shared: true},
		{weights: 1, sum: 2, lower: true}, {weights: 3, sum: 2, adds: true, lower: true},
	}),
}

func onBothAxes(axis []point) (square []point) {
	last := axis[len(axis)-1]
	for _, y := range axis {
		for _, x := range axis {
			square = append(square, point{
				weights: y.weights*(last.weights+1) + x.weights, sum: y.sum*(last.sum+1) + x.sum,
				adds: y.adds || x.adds, shared: y.shared && x.shared, lower: y.lower,
			})
		}
	}
	return square
}

func (x *Patches[T]) points() []point { return pointsByStride[x.Stride[0]-1] }

func (w *workspace[T]) transforms(x *Patches[T]) *kernel.Transforms[T] {
	return &w.kernels.Winograd.ByStride[x.Stride[0]-1]
}
