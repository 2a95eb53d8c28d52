package cpu

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

func TestChannelOperationsAllocateNothing(t *testing.T) {
	eachDevice(t, func(r *rig) {
		w := backend.Window{Images: 2, Height: 12, Width: 12, Channels: 3, Kernel: [2]int{3, 3}, Stride: [2]int{1, 1}, Padding: [2]int{1, 1}}
		global := backend.Window{Images: 2, Height: 12, Width: 12, Channels: 3, Kernel: [2]int{12, 12}, Stride: [2]int{1, 1}}
		resize := backend.Resize{Images: 2, Height: 12, Width: 12, Channels: 3, OutHeight: 16, OutWidth: 9}
		size, _ := windowSizes(w)
		x, xs := r.uniform(size, -1, 1)
		y, dx, dKernels := r.blank(size), r.blank(size), r.blank(54)
		conv := backend.DynamicConv{Window: w, Out: 3, Depthwise: true, X: x, Kernels: x}
		var norms []backend.NormalizeBackward
		for _, statistics := range allStatistics {
			c := r.newNormCase(backend.Normalize{Samples: 2, Positions: 144, Channels: 3, Statistics: statistics, Activation: rltools.ReLU}, xs)
			norms = append(norms, backend.NormalizeBackward{Normalize: c.Normalize, DY: x, Saved: y, DX: dx, DGamma: r.blank(3), DBeta: r.blank(3)})
		}
		require.Zero(r.t, testing.AllocsPerRun(2, func() {
			r.DynamicConv(conv, y)
			r.DynamicConvBackward(conv, dx, dKernels, y)
			r.MaxPool(w, y, x)
			r.MaxPoolBackward(w, dx, x, x, y)
			for _, w := range []backend.Window{w, global} {
				r.AvgPool(w, y, x)
				r.AvgPoolBackward(w, dx, y)
			}
			r.Resize(resize, y, x)
			r.ResizeBackward(resize, dx, y)
			for _, op := range norms {
				r.Normalize(op.Normalize, y, backend.Buffer{})
				r.NormalizeBackward(op)
			}
		}))
	})
}

func TestImpossibleWorkingMemoryIsAnError(t *testing.T) {
	d := open(t, Generic, rltools.Float64)
	d.Resize(backend.Resize{Images: 1, Height: 1, Width: math.MaxInt / 4, Channels: 1, OutHeight: 1, OutWidth: 1}, backend.Buffer{}, backend.Buffer{})
	require.ErrorIs(t, d.Finish(), rltools.ErrMemory)
}
