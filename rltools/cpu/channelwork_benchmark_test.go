package cpu

import (
	"fmt"
	"testing"
	"time"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

// bestTime returns the time of the fastest run, which other processes disturb least.
func bestTime(b *testing.B, run func()) time.Duration {
	best := time.Hour
	for b.Loop() {
		start := time.Now()
		run()
		best = min(best, time.Since(start))
	}
	return best
}

func fastest(b *testing.B, name string, run func()) {
	b.Run(name, func(b *testing.B) { b.ReportMetric(float64(bestTime(b, run))/1000, "best-µs") })
}

func BenchmarkDepthwise(b *testing.B) {
	d := newBench(b, 1)
	for _, w := range []backend.Window{squareWindow(32, 32, 32, 3, 1, 1), squareWindow(32, 8, 128, 3, 1, 1), squareWindow(8, 56, 24, 5, 2, 2)} {
		in, out := windowSizes(w)
		kernels := w.Images * w.Channels * w.Kernel[0] * w.Kernel[1]
		op := backend.DynamicConv{Window: w, Out: w.Channels, Depthwise: true, X: d.noise(in), Kernels: d.noise(kernels)}
		y, dy, dx, dKernels := d.noise(out), d.noise(out), d.noise(in), d.noise(kernels)
		name := fmt.Sprintf("%dx%dx%d/", w.Images, w.Height, w.Channels)
		fastest(b, name+"Y", func() { d.DynamicConv(op, y) })
		fastest(b, name+"DKernels", func() { d.DynamicConvBackward(op, backend.Buffer{}, dKernels, dy) })
		fastest(b, name+"All", func() {
			d.DynamicConv(op, y)
			d.DynamicConvBackward(op, dx, dKernels, dy)
		})
	}
}

func BenchmarkPooling(b *testing.B) {
	d := newBench(b, 1)
	for _, w := range []backend.Window{squareWindow(1, 112, 64, 3, 2, 1), squareWindow(1, 7, 512, 7, 1, 0)} {
		in, out := windowSizes(w)
		x, y, dx, dy := d.noise(in), d.noise(out), d.noise(in), d.noise(out)
		name := fmt.Sprintf("%dx%d/", w.Height, w.Channels)
		fastest(b, name+"Max", func() { d.MaxPool(w, y, x) })
		fastest(b, name+"MaxBackward", func() { d.MaxPoolBackward(w, dx, dy, x, y) })
		fastest(b, name+"Avg", func() { d.AvgPool(w, y, x) })
		fastest(b, name+"AvgBackward", func() { d.AvgPoolBackward(w, dx, dy) })
	}
}

func BenchmarkNormalize(b *testing.B) {
	d := newBench(b, 1)
	for _, op := range []backend.Normalize{
		{Samples: 32, Positions: 1024, Channels: 64, Statistics: backend.PerChannel},
		{Samples: 32, Positions: 49, Channels: 512, Statistics: backend.PerChannel},
		{Samples: 1, Positions: 112 * 112, Channels: 64, Statistics: backend.Given},
		{Samples: 1, Positions: 49, Channels: 512, Statistics: backend.Given},
		{Samples: 32, Positions: 1024, Channels: 3, Statistics: backend.PerSample},
		{Samples: 4096, Positions: 1, Channels: 8, Statistics: backend.PerSample},
		{Samples: 256, Positions: 1, Channels: 256, Statistics: backend.PerSample},
	} {
		size, groups := op.Samples*op.Positions*op.Channels, max(op.Samples, op.Channels)
		op.Activation, op.Epsilon = rltools.ReLU, 1e-5
		op.X, op.Gamma, op.Beta, op.Mean, op.Variance = d.noise(size), d.noise(op.Channels), d.noise(op.Channels), d.noise(groups), d.noise(groups)
		d.Fill(op.Variance, 1)
		back := backend.NormalizeBackward{
			Normalize: op, DY: d.noise(size), Saved: d.noise(size), DX: d.noise(size), DGamma: d.noise(op.Channels), DBeta: d.noise(op.Channels),
		}
		name := fmt.Sprintf("%s/%dx%dx%d/", []string{"PerChannel", "PerSample", "Given"}[op.Statistics], op.Samples, op.Positions, op.Channels)
		fastest(b, name+"Forward", func() { d.Normalize(op, back.Saved, backend.Buffer{}) })
		fastest(b, name+"Backward", func() { d.NormalizeBackward(back) })
	}
}
