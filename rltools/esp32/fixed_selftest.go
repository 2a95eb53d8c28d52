package esp32

import (
	"fmt"
	"math"
	"math/rand/v2"

	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/fixed"
)

const (
	// An input with more features than this takes one range for all, if they have one in common.
	manyFeatures = 256
	// ditherMargin is smaller than margin, since dither moves every integer and a processor only a few.
	ditherMargin = 2
)

// calibratedRanges makes the self-test of an int16 export draw its inputs from within the calibration's,
// and returns the constants that this takes.
func (p *program) calibratedRanges() (constants []array) {
	if p.fixed == nil {
		return nil
	}
	limits := newIndexLimits(p.graph)
	for _, in := range p.graph.Inputs {
		if limits[in.ID] != nil {
			continue // it holds indices
		}
		r := inputRange{meanName: fmt.Sprintf("test_input%d_mean", in.ID), precisionName: fmt.Sprintf("test_input%d_precision", in.ID)}
		for _, extent := range condensed(p.fixed.extents[in.ID]) {
			_, exponent := math.Frexp(max(extent.Radius(), 0x1p-100))
			r.mean = append(r.mean, float32(extent.Middle()))
			r.precision = append(r.precision, float32(math.Ldexp(1, max(1-exponent, -126))))
		}
		p.ranges[in.ID] = r
		constants = append(constants,
			newArray(r.meanName, "The middle of each feature in the calibration", r.mean),
			newArray(r.precisionName, "One over the distance from there that the self-test covers", r.precision))
	}
	return constants
}

func condensed(extents []fixed.Range) []fixed.Range {
	common := extents[0]
	for _, r := range extents {
		common = fixed.Range{Low: max(common.Low, r.Low), High: min(common.High, r.High)}
	}
	if len(extents) > manyFeatures && common.Low < common.High {
		return []fixed.Range{common}
	}
	return extents
}

// expectIntegers replaces the answers with those of the integer arithmetic, which every processor
// must give exactly. Only float layers earn a tolerance: their own, and that of rounding their results.
func (t *selfTest) expectIntegers(p *program, inputs []rltools.Tensor) error {
	answers, err := p.simulate(inputs, nil)
	if err != nil {
		return err
	}
	for i, y := range answers {
		t.answers[i] = float32(y)
	}
	if !p.fixed.inexact[p.graph.Output.ID] {
		clear(t.tolerances)
		return nil
	}
	dither, ofFloats := rand.NewPCG(testSeed, 0), widen(t.tolerances)
	for range trials {
		moved, err := p.simulate(inputs, dither)
		if err != nil {
			return err
		}
		for i, y := range answers {
			j := i % len(ofFloats)
			allowed := ofFloats[j] + ditherMargin*math.Abs(moved[i]-y)
			t.tolerances[j] = max(t.tolerances[j], float32(math.Exp2(math.Ceil(math.Log2(allowed)))))
		}
	}
	return nil
}
