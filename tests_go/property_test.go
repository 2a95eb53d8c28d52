package tests

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"hyperdrone/rltools"
	"hyperdrone/rltools/layers"
)

// oddRow draws a layer of awkward sizes: 1, off the vector widths, non-square, strides beyond kernels.
func oddRow(random *rand.Rand, kind int) row {
	from := func(low, high int) int { return low + random.IntN(high-low+1) }
	two := func(low, high int) layers.Pair { return pair(from(low, high), from(low, high)) }
	width := func() int { return []int{1, 2, 3, 7, 9, 17}[random.IntN(6)] }
	smooth := []rltools.Activation{rltools.Identity, rltools.Tanh, rltools.SiLU}[random.IntN(3)]
	kernel, stride := two(1, 3), two(1, 4)
	padding := pair(from(0, kernel.Height/2), from(0, kernel.Width/2))
	image := []int{kernel.Height + from(0, 3), kernel.Width + from(0, 3), width()}
	r := row{inputs: [][]int{image}}
	switch kind {
	case 0:
		norm := []layers.Normalization{"", layers.NormalizationBatch}[random.IntN(2)]
		r.layer = layers.Conv2d{Channels: min(width(), 9), Kernel: kernel, Stride: stride, Padding: two(0, 3), Activation: smooth, Normalization: norm}
	case 1, 2:
		r.layer = layers.DynamicConv2d{Kernel: kernel, Stride: stride, Padding: two(0, 3), Activation: smooth}
		r.inputs = append(r.inputs, []int{from(1, 3), image[2], kernel.Height, kernel.Width}[kind-1:])
	case 3:
		r.layer = layers.MaxPool2d{Kernel: kernel, Stride: stride, Padding: padding}
	case 4:
		r.layer = layers.AvgPool2d{Kernel: kernel, Stride: stride, Padding: padding}
	case 5:
		r.layer = layers.Upsample2d{Size: two(1, 7)}
	case 6:
		r.layer, r.inputs = layers.Sequential{layers.LSTM{Units: min(width(), 9)}, layers.GRU{Units: width()}}, [][]int{{width()}}
	default:
		r.layer = layers.Dense{Units: width(), Activation: smooth}
	}
	return r
}

const oddKinds, oddRounds = 8, 6

func TestOddShapes(t *testing.T) {
	for seed := range uint64(oddKinds * oddRounds) {
		random := rand.New(rand.NewPCG(seed, 2))
		r := oddRow(random, int(seed%oddKinds))
		t.Run(fmt.Sprintf("%s %d", r.layer.Kind(), seed), func(t *testing.T) {
			t.Logf("%+v on %v", r.layer, r.inputs)
			p := newProblem(t, r, 1+random.IntN(2), 3, seed)
			checkFiniteDifferences(t, p)
			checkEverywhere(t, p)
		})
	}
}
