package selftest

import (
	"math"
	"math/rand/v2"
	"slices"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/quantize"
)

// ditherMargin is smaller than margin, since dither moves every integer and a processor only a few.
const ditherMargin = 4

// integerAnswers returns the answers of an int16 export, which every processor must give exactly. Only float layers get
// a tolerance: their own, which allowed holds, and that of rounding their results the other way.
func integerAnswers(p *quantize.Program, inputs []rltools.Tensor, allowed []float64) ([]float64, error) {
	answers, failed, err := p.Run(inputs)
	if err != nil {
		return nil, err
	}
	if slices.Contains(failed, true) {
		return nil, domainError{fault.New(rltools.ErrNotFinite,
			"a value is not finite in int16 for the self-test's inputs; check the scale of the model's parameters")}
	}
	if p.Exact() {
		clear(allowed)
		return answers, nil
	}
	random, ofFloats := rand.NewPCG(Seed, 0), slices.Clone(allowed)
	for range trials {
		moved, failed, err := p.Dithered(inputs, random)
		if err != nil {
			return nil, err
		}
		for i, y := range answers {
			if j := i % len(allowed); !failed[i/len(allowed)] {
				allowed[j] = max(allowed[j], ofFloats[j]+ditherMargin*math.Abs(moved[i]-y))
			}
		}
	}
	return answers, nil
}
