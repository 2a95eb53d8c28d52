package selftest

import (
	"fmt"
	"math"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools/esp32/internal/fold"
)

// Seed starts the noise.
const Seed = 20240229

// inputRange holds the statistics of a Standardize layer that reads an input, and their names in C.
type inputRange struct {
	mean, precision         []float32
	meanName, precisionName string
}

// standardized returns the statistics of a Standardize layer that reads an input, if one does.
func standardized(p *fold.Program, in graph.Value) (r inputRange, found bool) {
	for _, n := range p.Readers[in.ID] {
		if _, is := p.Graph.Nodes[n].Op.(graph.Standardize); is {
			name, tensors := fmt.Sprintf("test_input%d", in.ID), p.Nodes[n].Tensors
			r, found = inputRange{tensors["mean"], tensors["precision"], name + "_mean", name + "_precision"}, true
		}
	}
	return r, found
}

// The functions below repeat the kernels of the same names, bit for bit.

func fillNoise(x []float32, seed *uint32) {
	for i := range x {
		*seed = *seed*1664525 + 1013904223
		x[i] = float32(int32(*seed>>16)-32768) / 32768
	}
}

// toIndex is one element of to_indices.
func toIndex(x float32, classes int) float32 { return float32(int(x*32768+32768) % classes) }

func (r inputRange) unstandardize(x []float32) {
	for i := range x {
		feature := i % len(r.mean)
		scale := math.Float32frombits(math.Float32bits(r.precision[feature]) & 0x7f800000)
		x[i] = r.mean[feature] + x[i]/scale
	}
}
