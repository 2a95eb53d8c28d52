package esp32

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"hyperdrone/internal/memory"
	"hyperdrone/rltools/esp32/internal/fixed"
)

const (
	// acceptableError is the relative error above which an int16 export warns.
	acceptableError = 5e-3
	// maxListed bounds the features that a warning or the header spells out.
	maxListed = 64
)

func varies(r fixed.Range) bool { return r.Low < r.High }

// relativeError is the largest error over each output's usual size, or over 1 if that is more.
// The usual size is a percentile, so that one glitch in the calibration does not excuse the rest.
func relativeError(got, want []float64, width int) (worst float64) {
	sizes := memory.Aligned[float64](len(want) / width)
	for j := range width {
		largest := 0.0
		for row := range sizes {
			i := row*width + j
			sizes[row], largest = math.Abs(want[i]), max(largest, math.Abs(got[i]-want[i]))
		}
		slices.Sort(sizes)
		worst = max(worst, largest/max(1, sizes[len(sizes)*9/10]))
	}
	return worst
}

// warnings lists the reasons to distrust an int16 export that its self-test cannot show.
func (p *program) warnings() []string {
	warnings := []string{}
	if p.fixed == nil {
		return warnings
	}
	for _, in := range p.graph.Inputs {
		var idle []string
		for j, r := range p.fixed.extents[in.ID] {
			if !varies(r) && len(idle) < maxListed {
				idle = append(idle, fmt.Sprint(j))
			}
		}
		if idle != nil && !slices.Contains(p.graph.Unused, in.ID) {
			warnings = append(warnings, fmt.Sprintf("feature(s) %s of input %d never change in the calibration, "+
				"so they may saturate as soon as they do", strings.Join(idle, ", "), in.ID))
		}
	}
	if p.fixed.relativeError > acceptableError {
		warnings = append(warnings, fmt.Sprintf("int16 is off by %.2g on the calibration inputs, relative to outputs above 1, which exceeds %g; "+
			"look for outliers in them, or use float32", p.fixed.relativeError, acceptableError))
	}
	return warnings
}

// calibratedInputs returns a comment with each input feature's range, for inputs of few features.
func (p *program) calibratedInputs() (lines []string) {
	for _, in := range p.graph.Inputs {
		if extents := p.fixed.extents[in.ID]; len(extents) <= maxListed {
			for j, r := range extents {
				lines = append(lines, comment("input %d, feature %d: %.4g to %.4g", in.ID, j, r.Low, r.High))
			}
		}
	}
	return lines
}
