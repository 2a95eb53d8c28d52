package cuda

import (
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

type convCase struct {
	backend.Window
	out      int
	f        rltools.Activation
	operands int
}

// convOf takes images, height, width, channels and output channels.
func convOf(s [5]int, kernel, stride, padding [2]int) convCase {
	return convCase{windowOf([4]int(s[:4]), kernel, stride, padding), s[4], rltools.Tanh, withAll}
}

func squareConv(s [5]int, kernel, stride, padding int) convCase {
	return convOf(s, [2]int{kernel, kernel}, [2]int{stride, stride}, [2]int{padding, padding})
}

func (c convCase) has(operand, n int) int { return given(c.operands&operand != 0, n) }

func (c convCase) sizes() (x, cells, taps int) {
	return c.InSize(), c.OutCells(), c.Taps()
}

func (c convCase) forward(r *rig) {
	x, cells, _ := c.sizes()
	l := sumsOf(c.Terms())
	r.Conv(backend.Conv{
		Window: c.Window, Out: c.out, Activation: c.f,
		X: r.uniform(x, -1, 1), Weights: r.uniform(c.Terms()*c.out, -1, 1), Biases: r.uniform(c.has(withBiases, c.out), -1, 1),
		Y: r.allow(r.blank(cells*c.out), l), Pre: r.allow(r.blank(c.has(withPre, cells*c.out)), l),
	})
}

func (c convCase) backward(r *rig) {
	x, cells, taps := c.sizes()
	saved, weights := given(c.f != rltools.Identity, cells*c.out), c.Terms()*c.out
	r.ConvBackward(backend.ConvBackward{
		Window: c.Window, Out: c.out, Activation: c.f,
		X: r.uniform(c.has(withDWeights, x), -1, 1), Weights: r.uniform(weights, -1, 1),
		DY: r.uniform(cells*c.out, -1, 1), Saved: r.uniform(saved, -1, 1), Scratch: r.ignore(r.blank(saved)),
		DX:       r.allow(r.blank(c.has(withDX, x)), sumsOf(taps*c.out)),
		DWeights: r.allow(r.uniform(c.has(withDWeights, weights), -1, 1), sumsOf(cells)),
		DBiases:  r.allow(r.uniform(c.has(withDBiases, c.out), -1, 1), sumsOf(cells)),
	})
}

func (c convCase) compare(t *testing.T) {
	t.Helper()
	compare(t, c, exactly, c.forward)
	compare(t, c, exactly, c.backward)
}

var awkwardConvs = []convCase{
	squareConv([5]int{1, 1, 1, 1, 1}, 1, 1, 0),
	squareConv([5]int{2, 5, 7, 3, 5}, 3, 1, 1),
	squareConv([5]int{3, 7, 6, 4, 8}, 3, 2, 1),
	squareConv([5]int{2, 8, 7, 2, 3}, 2, 3, 0), // a stride above the kernel
	squareConv([5]int{2, 2, 3, 4, 4}, 2, 5, 3), // and above the image
	squareConv([5]int{2, 3, 2, 5, 2}, 2, 1, 3), // padding above the kernel
	squareConv([5]int{2, 2, 2, 3, 4}, 5, 1, 2), // a kernel above the image
	convOf([5]int{2, 9, 8, 3, 4}, [2]int{4, 1}, [2]int{3, 2}, [2]int{2, 0}),
	convOf([5]int{1, 4, 11, 8, 3}, [2]int{1, 5}, [2]int{1, 2}, [2]int{1, 4}),
	squareConv([5]int{2, 3, 3, 60, 2}, 3, 1, 0),
	squareConv([5]int{1, 3, 3, 2, 130}, 3, 2, 1),
	squareConv([5]int{1, 24, 23, 2, 3}, 2, 1, 1),
}

func TestConvShapes(t *testing.T) {
	d, seen := withMultiprocessors(t, 2), planned{}
	for _, c := range append([]convCase{
		squareConv([5]int{1, 3, 3, 2, 60}, 3, 1, 1),
		squareConv([5]int{2, 9, 8, 36, 40}, 2, 1, 1),
		squareConv([5]int{3, 11, 10, 33, 35}, 2, 2, 1),
		squareConv([5]int{1, 9, 8, 60, 58}, 3, 1, 1),
		squareConv([5]int{2, 17, 16, 8, 33}, 3, 1, 1),
	}, awkwardConvs...) {
		c.compare(t)
		seen.add(d, convProduct(&c.Window, c.out, 1), convDXProduct(&c.Window, c.out, 1), convDWProduct(&c.Window, c.out, 1))
	}
	require.Len(t, seen, 12, "six kernels, whole and split: %v", seen)
}

func (c convCase) with(groups, down, across int) convCase {
	c.Groups, c.Dilation = groups, [2]int{down, across}
	return c
}

func TestConvGroupsAndDilation(t *testing.T) {
	for _, c := range withLarge([]convCase{
		squareConv([5]int{3, 9, 7, 5, 5}, 3, 1, 1).with(5, 1, 1),
		squareConv([5]int{2, 7, 8, 3, 6}, 3, 2, 2).with(3, 2, 3),
		squareConv([5]int{2, 6, 5, 6, 4}, 2, 3, 4).with(2, 1, 2), // windows wholly in the padding
		squareConv([5]int{1, 3, 3, 140, 132}, 2, 1, 0).with(2, 1, 1),
		squareConv([5]int{1, 2, 70, 2, 2}, 2, 1, 1).with(2, 2, 2),
		squareConv([5]int{2, 9, 8, 4, 8}, 3, 1, 2).with(1, 2, 3),
		squareConv([5]int{2, 9, 8, 36, 40}, 2, 1, 1).with(1, 3, 2),
		squareConv([5]int{2, 9, 11, 3, 5}, 3, 2, 1).with(1, 2, 3),
		convOf([5]int{2, 9, 8, 3, 4}, [2]int{3, 3}, [2]int{2, 1}, [2]int{1, 2}).with(1, 1, 2),
	}, squareConv([5]int{32, 56, 56, 96, 96}, 3, 1, 1).with(96, 1, 1), squareConv([5]int{8, 28, 28, 128, 256}, 3, 2, 2).with(32, 2, 2)) {
		c.compare(t)
	}
}

func TestConvSplitsPhasesOfUnequalDepth(t *testing.T) {
	d, c := withMultiprocessors(t, 8), squareConv([5]int{1, 4, 3, 2, 132}, 3, 2, 1)
	require.Greater(t, d.planProduct(convDXProduct(&c.Window, c.out, 1)).splits, 1)
	c.compare(t)
}

func TestConvOnHardware(t *testing.T) {
	if !onHardware() || testing.Short() {
		t.Skip("too large for the emulator")
	}
	for _, c := range []convCase{
		squareConv([5]int{32, 32, 32, 64, 64}, 3, 1, 1),
		squareConv([5]int{4, 224, 224, 3, 64}, 7, 2, 3),
		squareConv([5]int{9, 29, 31, 67, 131}, 3, 2, 1),
		squareConv([5]int{1, 7, 7, 512, 512}, 3, 1, 1),
		squareConv([5]int{70000, 3, 3, 2, 3}, 2, 2, 1),
	} {
		c.compare(t)
	}
}

var smallConv = squareConv([5]int{2, 3, 4, 4, 8}, 2, 1, 1)

func TestConvOptionalOperands(t *testing.T) {
	for _, c := range []convCase{squareConv([5]int{2, 3, 4, 3, 5}, 2, 1, 1), smallConv.with(2, 1, 2)} {
		c.f = rltools.Identity
		for c.operands = range withAddDX {
			c.compare(t)
		}
	}
}

func TestConvMisaligned(t *testing.T) {
	for _, c := range []convCase{smallConv, smallConv.with(2, 1, 2)} {
		compareMisaligned(t, c, exactly, c.forward)
		compareMisaligned(t, c, exactly, c.backward)
	}
}

func TestConvKeepsNaNAndInfinityInTheirWindows(t *testing.T) {
	for _, c := range awkwardConvs[1:4] {
		x, cells, taps := c.sizes()
		n := taps * c.Channels * c.out
		compare(t, c, exactly, func(r *rig) {
			images, weights := r.spoiled(x), r.whole(n, 1, 3)
			r.Conv(backend.Conv{Window: c.Window, Out: c.out, X: images, Weights: weights, Y: r.blank(cells * c.out)})
			r.ConvBackward(backend.ConvBackward{
				Window: c.Window, Out: c.out, Weights: weights, DY: r.spoiled(cells * c.out), DX: r.blank(x), DBiases: r.whole(c.out, 0, 3),
			})
			r.ConvBackward(backend.ConvBackward{Window: c.Window, Out: c.out, X: images, DY: r.whole(cells*c.out, 1, 3), DWeights: r.whole(n, 0, 3)})
		})
	}
}

func TestConvRefusesImagesBeyondItsIndices(t *testing.T) {
	d := openGPU(t)
	d.Conv(backend.Conv{Window: squareConv([5]int{1, 1, 1, 1, 1}, 1, 1<<15, 1<<15).Window, Out: 1})
	err := d.Finish()
	require.ErrorIs(t, err, rltools.ErrDevice)
	require.ErrorContains(t, err, "padded pixels")
}

func TestProductsAllocateNothing(t *testing.T) {
	c := squareConv([5]int{2, 2, 2, 4, 4}, 1, 1, 0)
	outcomesOf(t, openGPU(t), exactly, -1, func(r *rig) {
		const n = 32
		x, weights, dy, y, dWeights := r.whole(n, 0, 1), r.whole(n, 0, 1), r.whole(n, 0, 1), r.blank(n), r.blank(n)
		pass := func() {
			r.Affine(backend.Affine{Rows: 8, In: 4, Out: 4, X: x, Weights: weights, Y: y})
			r.AffineBackward(backend.AffineBackward{Rows: 8, In: 4, Out: 4, X: x, Weights: weights, DY: dy, DX: y, DWeights: dWeights})
			r.Conv(backend.Conv{Window: c.Window, Out: 4, X: x, Weights: weights, Y: y})
			r.ConvBackward(backend.ConvBackward{Window: c.Window, Out: 4, X: x, Weights: weights, DY: dy, DX: y, DWeights: dWeights})
			for _, depthwise := range []bool{false, true} {
				op := backend.DynamicConv{Window: c.Window, Out: 4, Depthwise: depthwise, X: x, Kernels: weights}
				r.DynamicConv(op, y)
				r.DynamicConvBackward(op, y, dWeights, dy)
			}
			require.NoError(t, r.Finish())
		}
		for range 3 { // until the pass has its graph
			pass()
		}
		ofSubmitting := allocationsOf(t, 5, func() {
			r.Fill(y, 0)
			require.NoError(t, r.Finish())
		})
		require.LessOrEqual(t, allocationsOf(t, 5, pass), ofSubmitting)
	})
}
