package cpu

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/internal/backend"
)

func (r *rig) checkDepthwise(w backend.Window, low float64) {
	taps := w.Kernel[0] * w.Kernel[1]
	in, out := windowSizes(w)
	x, xs := r.uniform(in, low, 1)
	kernels, ks := r.uniform(w.Images*w.Channels*taps, -1, 1)
	dy, dys := r.uniform(out, low, 1)
	wantY, wantDX, wantDK := make(exactSums, out), make(exactSums, in), make(exactSums, len(ks))
	visitTaps(w, func(y, x, k int) {
		wantY.add(y, ks[k]*xs[x])
		wantDX.add(x, ks[k]*dys[y])
		wantDK.add(k, xs[x]*dys[y])
	})
	op := backend.DynamicConv{Window: w, Out: w.Channels, Depthwise: true, X: x, Kernels: kernels}
	y, dx, dk, dxAlone, dkAlone := r.blank(out), r.blank(in), r.blank(len(ks)), r.blank(in), r.blank(len(ks))
	r.DynamicConv(op, y)
	r.DynamicConvBackward(op, dx, dk, dy)
	r.DynamicConvBackward(op, dxAlone, backend.Buffer{}, dy)
	r.DynamicConvBackward(op, backend.Buffer{}, dkAlone, dy)
	r.expect(w, y, sumULPs(taps), wantY.at)
	r.expect(w, dx, sumULPs(taps), wantDX.at)
	r.expect(w, dk, 8, wantDK.at)
	r.expectExactly(w, dxAlone, r.read(dx)...)
	r.expectExactly(w, dkAlone, r.read(dk)...)
}

func TestDepthwise(t *testing.T) {
	eachDevice(t, func(r *rig) { r.eachSlidingWindow(false, func(w backend.Window) { r.checkDepthwise(w, -1) }) })
}

func TestDepthwiseGradientOfALargeImage(t *testing.T) {
	eachDevice(t, func(r *rig) {
		r.checkDepthwise(backend.Window{Images: 1, Height: pick(70, 700), Width: pick(70, 700), Channels: 1, Kernel: [2]int{1, 1}, Stride: [2]int{1, 1}}, 0.9)
	})
}

func TestDepthwiseIgnoresThreads(t *testing.T) {
	if testing.Short() {
		t.Skip("too large to emulate")
	}
	w := backend.Window{Images: 5, Height: 24, Width: 25, Channels: 64, Kernel: [2]int{5, 5}, Stride: [2]int{1, 1}, Padding: [2]int{2, 2}}
	eachDevice(t, func(r *rig) {
		size, _ := windowSizes(w)
		x, _ := r.uniform(size, -1, 1)
		kernels, _ := r.uniform(w.Images*w.Channels*25, -1, 1)
		op := backend.DynamicConv{Window: w, Out: w.Channels, Depthwise: true, X: x, Kernels: kernels}
		run := func(threads int) [][]float64 {
			setThreads(r.t, threads)
			y, dx, dk := r.blank(size), r.blank(size), r.blank(kernels.Len())
			r.DynamicConv(op, y)
			r.DynamicConvBackward(op, dx, dk, y)
			require.Zero(r.t, testing.AllocsPerRun(2, func() { r.DynamicConvBackward(op, dx, dk, y) }))
			return [][]float64{r.read(y), r.read(dx), r.read(dk)}
		}
		require.Equal(r.t, run(1), run(3))
	})
}

// Threads share even one image, and each has a weight gradient of its own.
func TestDepthwiseConvOnThreads(t *testing.T) {
	if testing.Short() {
		t.Skip("too large to emulate")
	}
	eachDevice(t, func(r *rig) {
		setThreads(r.t, 3)
		for _, s := range []convShape{squareConv(1, 70, 96, 96, 5, 1, 2), squareConv(2, 31, 48, 48, 3, 1, 1), squareConv(2, 61, 50, 50, 3, 2, 1)} {
			r.checkConv(s.with(s.out, 1), 0)
			r.checkConvBackward(s.with(s.out, 1), 3)
		}
	})
}

func TestDepthwiseLines(t *testing.T) {
	eachDevice(t, func(r *rig) {
		for variant, size := range [][3]int{{2, 3, 16}, {3, 4, 48}, {5, 7, 8}, {2, termsPerSum, 16}, {4, 5, 32}, {2*sumsPerMerge + 1, 3, 16}} {
			s := squareConv(2, 1, size[2], size[2], 3, 1, 1).with(size[2], 1)
			s.Height, s.Width = size[0], size[1]
			r.each(func() {
				r.checkDepthwise(s.Window, -1)
				r.checkConv(s, variant)
				r.checkConvBackward(s, 3*variant+3)
			})
		}
	})
}

// Padding is no term of a sum, so a NaN or an infinity must reach only the results whose terms hold it.
func TestDepthwiseLinesSpreadNoNaN(t *testing.T) {
	w := backend.Window{Images: 1, Height: 3, Width: 4, Channels: 16, Kernel: [2]int{3, 3}, Stride: [2]int{1, 1}, Padding: [2]int{1, 1}}
	eachDevice(t, func(r *rig) {
		for operand := range 3 {
			_, xs := r.uniform(w.InSize(), 0.5, 1)
			_, ks := r.uniform(9*w.Channels, 0.5, 1)
			_, dys := r.uniform(w.InSize(), 0.5, 1)
			for c := range w.Channels {
				place := c%12*w.Channels + c // each cell in one channel, and each tap
				if operand == 1 {
					place = c*9 + c%9
				}
				[][]float64{xs, ks, dys}[operand][place] = []float64{math.Inf(1), math.NaN(), math.Inf(-1)}[c%3]
			}
			wantY, wantDX, wantDK := make([]float64, len(xs)), make([]float64, len(xs)), make([]float64, len(ks))
			visitTaps(w, func(y, x, k int) {
				wantY[y] += ks[k] * xs[x]
				wantDX[x] += ks[k] * dys[y]
				wantDK[k] += xs[x] * dys[y]
			})
			op := backend.DynamicConv{Window: w, Out: w.Channels, Depthwise: true, X: r.place(xs...), Kernels: r.place(ks...)}
			y, dx, dk := r.blank(len(xs)), r.blank(len(xs)), r.blank(len(ks))
			r.DynamicConv(op, y)
			r.DynamicConvBackward(op, dx, dk, r.place(dys...))
			for i, want := range [][]float64{wantY, wantDX, wantDK} {
				r.expect([]int{operand, i}, []backend.Buffer{y, dx, dk}[i], 8, func(i int) (float64, float64) { return want[i], want[i] })
			}
		}
	})
}
