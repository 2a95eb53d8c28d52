package esp32

import "math"

// The functions here repeat the kernels of the same names, bit for bit.

const testSeed = 20240229

// inputRange holds the statistics of a Standardize layer that reads an input, and their names in C.
type inputRange struct {
	mean, precision         []float32
	meanName, precisionName string
}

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
