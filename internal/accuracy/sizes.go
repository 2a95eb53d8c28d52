package accuracy

import (
	"math"
	"slices"
)

const (
	// An output that varies by less than this share of its size is a constant: float32 could hardly show more.
	leastVariation = 1e-4
	// Fewer steps than this may all be small by chance.
	fewSteps = 16
)

// extent summarises one output's values. It leaves out NaN.
type extent struct {
	low, high    float64
	count, zeros int
}

func (e extent) with(y float64) extent {
	if math.IsNaN(y) {
		return e
	}
	if e.count == 0 {
		e.low, e.high = y, y
	}
	if y == 0 {
		e.zeros++
	}
	return extent{min(e.low, y), max(e.high, y), e.count + 1, e.zeros}
}

// size is the largest magnitude, but no more than the output ever varies, so that an offset cannot hide an error.
func (e extent) size(ever extent) float64 {
	size := max(-e.low, e.high)
	if variation := ever.high - ever.low; variation > leastVariation*size {
		return min(size, variation)
	}
	return size
}

// extended returns a copy of each output's extent that includes one more run.
func extended(extents []extent, run []float64) []extent {
	all := slices.Clone(extents)
	for row := range slices.Chunk(run, len(all)) {
		for j, y := range row {
			all[j] = all[j].with(y)
		}
	}
	return all
}

// sizes returns what each output's error in one run is relative to. ever summarises all the runs.
func sizes(want []float64, ever []extent) []float64 {
	here, own := extended(make([]extent, len(ever)), want), make([]float64, len(ever))
	for j, e := range here {
		own[j] = e.size(ever[j])
	}
	sorted := slices.Sorted(slices.Values(own))
	for j, e := range here {
		if 2*e.zeros >= e.count { // what a ReLU mostly cuts off has no size of its own
			own[j] = sorted[len(sorted)-1]
		} else if e.count < fewSteps {
			own[j] = max(own[j], sorted[(len(sorted)-1)/2])
		}
	}
	return own
}
