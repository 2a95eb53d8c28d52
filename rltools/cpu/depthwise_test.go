package cpu

import (
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/internal/backend"
)

type depthwiser interface {
	depthwiseConv(op *backend.DynamicConv, y backend.Buffer)
	depthwiseConvBackward(op *backend.DynamicConv, dx, dKernels, dy backend.Buffer)
}

func (r *rig) checkDepthwise(w backend.Window, low float64) {
	d, taps := r.Device.(depthwiser), w.Kernel[0]*w.Kernel[1]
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
	op := &backend.DynamicConv{Window: w, Out: w.Channels, Depthwise: true, X: x, Kernels: kernels}
	y, dx, dk, dxAlone, dkAlone := r.blank(out), r.blank(in), r.blank(len(ks)), r.blank(in), r.blank(len(ks))
	d.depthwiseConv(op, y)
	d.depthwiseConvBackward(op, dx, dk, dy)
	d.depthwiseConvBackward(op, dxAlone, backend.Buffer{}, dy)
	d.depthwiseConvBackward(op, backend.Buffer{}, dkAlone, dy)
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
		d := r.Device.(depthwiser)
		size, _ := windowSizes(w)
		x, _ := r.uniform(size, -1, 1)
		kernels, _ := r.uniform(w.Images*w.Channels*25, -1, 1)
		op := &backend.DynamicConv{Window: w, Out: w.Channels, Depthwise: true, X: x, Kernels: kernels}
		run := func(threads int) [][]float64 {
			setThreads(r.t, threads)
			y, dx, dk := r.blank(size), r.blank(size), r.blank(kernels.Len())
			d.depthwiseConv(op, y)
			d.depthwiseConvBackward(op, dx, dk, y)
			require.Zero(r.t, testing.AllocsPerRun(2, func() { d.depthwiseConvBackward(op, dx, dk, y) }))
			return [][]float64{r.read(y), r.read(dx), r.read(dk)}
		}
		require.Equal(r.t, run(1), run(3))
	})
}
