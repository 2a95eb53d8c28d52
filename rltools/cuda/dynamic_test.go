package cuda

import (
	"slices"
	"testing"

	"hyperdrone/internal/backend"
)

func (c convCase) dynamic(depthwise bool) func(*rig) {
	x, cells, taps := c.sizes()
	out, kernels, in, fan := c.out, c.Images*c.out*c.Channels*taps, c.Channels, c.out
	if depthwise {
		out, kernels, in, fan = c.Channels, c.Images*c.Channels*taps, 1, 1
	}
	return func(r *rig) {
		op := backend.DynamicConv{Window: c.Window, Out: out, Depthwise: depthwise, X: r.uniform(x, -1, 1), Kernels: r.uniform(kernels, -1, 1)}
		r.DynamicConv(op, r.allow(r.blank(cells*out), sumsOf(taps*in)))
		r.DynamicConvBackward(op, r.allow(r.blank(c.has(withDX, x)), sumsOf(taps*fan)),
			r.allow(r.blank(c.has(withDWeights, kernels)), sumsOf(cells/c.Images)), r.uniform(cells*out, -1, 1))
	}
}

func TestDynamicConvShapes(t *testing.T) {
	for _, c := range withLarge(slices.Concat(awkwardConvs, []convCase{
		squareConv([5]int{2, 9, 8, 33, 34}, 2, 1, 0),
		squareConv([5]int{2, 2, 70, 3, 2}, 2, 1, 1),
	}), squareConv([5]int{8, 32, 32, 64, 48}, 3, 1, 1), squareConv([5]int{2, 200, 190, 5, 6}, 9, 2, 4), squareConv([5]int{70000, 2, 2, 2, 3}, 2, 1, 1)) {
		compare(t, c, exactly, c.dynamic(false))
		compare(t, c, exactly, c.dynamic(true))
	}
}

func TestDynamicConvSplitsSumsOfEachImage(t *testing.T) {
	withMultiprocessors(t, 8)
	for _, s := range [][5]int{{2, 2, 3, 130, 3}, {2, 2, 3, 3, 130}, {2, 24, 23, 2, 3}} {
		c := squareConv(s, 2, 1, 1)
		compare(t, c, exactly, c.dynamic(false))
	}
}

func TestDynamicConvOptionalAndMisalignedOperands(t *testing.T) {
	c := squareConv([5]int{2, 3, 4, 4, 4}, 2, 1, 1)
	for _, c.operands = range []int{0, withDX, withDWeights} {
		compareMisaligned(t, c, exactly, c.dynamic(false))
		compareMisaligned(t, c, exactly, c.dynamic(true))
	}
}
