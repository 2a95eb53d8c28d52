package cpu

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

// bench is a float32 device at the default level.
type bench struct {
	backend.Device
	b *testing.B
}

func newBench(b *testing.B, threads int) bench {
	setThreads(b, threads)
	level, err := DefaultLevel()
	require.NoError(b, err)
	return bench{open(b, level, rltools.Float32), b}
}

func (d bench) noise(n int) backend.Buffer {
	buffer, err := d.Alloc(n)
	require.NoError(d.b, err)
	d.Normal(buffer.Buffer, uint64(n), 0)
	return buffer.Buffer
}

func (d bench) affine(s shape, f rltools.Activation) backend.Affine {
	return backend.Affine{
		Rows: s.rows, In: s.in, Out: s.out, Activation: f,
		X: d.noise(s.rows * s.in), Weights: d.noise(s.in * s.out), Biases: d.noise(s.out), Y: d.noise(s.rows * s.out),
	}
}

func BenchmarkProducts(b *testing.B) {
	for _, s := range []shape{
		{256, 13, 64}, {256, 64, 64}, {256, 64, 4}, {256, 64, 1}, {256, 13, 256}, {256, 256, 256}, {256, 256, 4},
		{64, 64, 192}, {4096, 64, 192}, {1024, 1024, 1024},
	} {
		for _, pass := range []string{"Y", "DX", "DWeights"} {
			b.Run(fmt.Sprintf("%dx%dx%d/%s", s.rows, s.in, s.out, pass), func(b *testing.B) {
				d := newBench(b, 1)
				op := d.affine(s, rltools.ReLU)
				back := backend.AffineBackward{Rows: s.rows, In: s.in, Out: s.out, X: op.X, Weights: op.Weights, DY: op.Y}
				run := func() { d.AffineBackward(back) }
				switch pass {
				case "Y":
					run = func() { d.Affine(op) }
				case "DX":
					back.DX = d.noise(op.X.Len())
				default:
					back.DWeights = d.noise(op.Weights.Len())
				}
				for b.Loop() {
					run()
				}
				b.ReportMetric(2*float64(s.rows*s.in*s.out)*float64(b.N)/float64(b.Elapsed()), "GFLOP/s")
			})
		}
	}
}

func BenchmarkElementwise(b *testing.B) {
	const rows, units, n = 64, 64, 64 * 64
	d := newBench(b, 1)
	x, y, z, gates, hidden := d.noise(n), d.noise(n), d.noise(n), d.noise(3*n), d.noise(3*n)
	dState, dGates, dHidden := d.noise(n), d.noise(3*n), d.noise(3*n)
	run := func(name string, op func()) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				op()
			}
		})
	}
	for f := rltools.ReLU; f <= rltools.Softsign; f++ {
		run(f.String(), func() { d.Activate(f, y, x) })
	}
	run("GRUCell", func() {
		d.GRUCell(backend.GRUCell{Rows: rows, Units: units, Gates: gates, Hidden: hidden, Previous: x, Next: y, HiddenN: z})
	})
	run("GRUCellBackward", func() {
		d.GRUCellBackward(backend.GRUCellBackward{
			Rows: rows, Units: units, Gates: gates, HiddenN: z, Previous: x, DY: y, DState: dState, DGates: dGates, DHidden: dHidden,
		})
	})
	adam := plainAdam(y.Len())
	adam.Parameters, adam.Gradients, adam.M, adam.V = y, x, z, dState
	d.Fill(adam.V, 1)
	run("Adam", func() { d.Adam(adam) })
}
