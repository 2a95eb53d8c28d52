package cpu

import (
	"fmt"
	"testing"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

func (s convShape) name() string {
	return fmt.Sprintf("%dx%dx%d-%d-k%ds%dg%d", s.Images, s.Height, s.Channels, s.out, s.Kernel[0], s.Stride[0], max(s.Groups, 1))
}

func (s convShape) reportBest(b *testing.B, run func()) {
	b.ReportMetric(2*float64(s.OutCells())*float64(s.wSize())/float64(bestTime(b, run)), "GFLOP/s")
}

func BenchmarkConvTraining(b *testing.B) {
	for _, s := range []convShape{
		squareConv(32, 32, 64, 64, 3, 1, 1), squareConv(16, 32, 64, 128, 3, 2, 1), squareConv(8, 7, 512, 512, 3, 1, 1),
		squareConv(32, 32, 3, 32, 3, 1, 1), squareConv(32, 32, 16, 16, 3, 1, 1), squareConv(8, 32, 32, 1, 3, 1, 1),
		squareConv(8, 56, 96, 96, 3, 2, 1).with(96, 1), squareConv(8, 14, 512, 512, 3, 1, 1).with(512, 1),
		squareConv(16, 7, 1024, 1024, 3, 1, 1).with(1024, 1), squareConv(8, 28, 128, 128, 3, 1, 1).with(32, 1),
	} {
		for _, pass := range []string{"Y", "DX", "DWeights"} {
			b.Run(s.name()+"/"+pass, func(b *testing.B) {
				d := newBench(b, 1)
				op := backend.Conv{Window: s.Window, Out: s.out, X: d.noise(s.InSize()), Weights: d.noise(s.wSize()), Y: d.noise(s.ySize())}
				back := backend.ConvBackward{Window: s.Window, Out: s.out, X: op.X, Weights: op.Weights, DY: op.Y}
				run := func() { d.ConvBackward(back) }
				switch pass {
				case "Y":
					run = func() { d.Conv(op) }
				case "DX":
					back.DX = d.noise(s.InSize())
				default:
					back.DWeights = d.noise(s.wSize())
				}
				s.reportBest(b, run)
			})
		}
	}
}

// BenchmarkConvOfOneImage runs ResNet-18's layers, on packed weights that have left the caches.
func BenchmarkConvOfOneImage(b *testing.B) {
	const coldElements = 16 << 20
	layers := []convShape{squareConv(1, 224, 3, 64, 7, 2, 3), squareConv(1, 56, 64, 64, 3, 1, 1)}
	for side, channels := 56, 64; side > 7; side, channels = side/2, 2*channels {
		layers = append(layers, squareConv(1, side, channels, 2*channels, 3, 2, 1),
			squareConv(1, side, channels, 2*channels, 1, 2, 0), squareConv(1, side/2, 2*channels, 2*channels, 3, 1, 1))
	}
	weights := newBench(b, 1).noise(coldElements)
	for _, s := range layers {
		b.Run(s.name(), func(b *testing.B) {
			d := newBench(b, 1)
			op := backend.Conv{
				Window: s.Window, Out: s.out, Activation: rltools.ReLU,
				X: d.noise(s.InSize()), Y: d.noise(s.ySize()),
			}
			packer, turn := d.Device.(backend.PackedConvolutions), 0
			size := packer.PackedSize(s.Window, s.out)
			s.reportBest(b, func() {
				turn = (turn + 1) % (coldElements / size)
				packer.PackedConv(op, weights.Block(turn, size))
			})
		})
	}
}
