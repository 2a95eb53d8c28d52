package esp32

import (
	"math"
	"slices"

	"hyperdrone/rltools"
	"hyperdrone/rltools/internal/fault"
)

const (
	// Above these sizes a model gets fewer steps, to bound the test's time and flash.
	manyMultiplyAdds = 1 << 20
	manyOutputs      = 256

	// An output's tolerance is margin times the furthest that it moves in trials runs with simulated
	// rounding errors, plus floor, relative above 1, for the last activation and the chip's libm.
	trials = 4
	margin = 8
	floor  = 0x1p-20
)

// selfTest is a known-answer sequence. Its inputs are generated, so they take no flash.
type selfTest struct {
	steps int
	// shaping turns noise into inputs.
	shaping    statements
	answers    []float32 // [steps, outputs]
	tolerances []float32 // [outputs]
}

func newSelfTest(p *program, layer rltools.Layer) (*selfTest, error) {
	t := &selfTest{steps: testSteps(p)}
	r, err := newReference(p, layer, t.inputs(p))
	if err != nil {
		return nil, err
	}
	exact, err := r.run(0)
	if err != nil {
		return nil, err
	}
	allowed := make([]float64, p.graph.Output.Width())
	for range trials {
		rounded, err := r.run(float32Roundoff)
		if err != nil {
			return nil, err
		}
		for i, y := range exact {
			j := i % len(allowed)
			allowed[j] = max(allowed[j], margin*math.Abs(rounded[i]-y)+floor*max(1, math.Abs(y)))
		}
	}
	for _, y := range exact {
		t.answers = append(t.answers, float32(y))
	}
	for _, tolerance := range allowed {
		// A power of two does not depend on the last bits of this machine's arithmetic.
		t.tolerances = append(t.tolerances, float32(math.Exp2(math.Ceil(math.Log2(tolerance)))))
	}
	if slices.ContainsFunc(slices.Concat(t.answers, t.tolerances), func(x float32) bool { return !finite(x) }) {
		return nil, fault.New(rltools.ErrNotFinite,
			"the model's output is not finite in float32 for the self-test's inputs; check the scale of its parameters")
	}
	return t, nil
}

func testSteps(p *program) int {
	usual, least := 4, 1
	if p.recurrent() {
		usual, least = 8, 3
	}
	if p.multiplyAdds > manyMultiplyAdds || p.graph.Output.Width() > manyOutputs {
		return least
	}
	return usual
}

// inputs returns each input as [steps, 1, ...], and adds the C that produces the same numbers.
func (t *selfTest) inputs(p *program) []rltools.Tensor {
	size, seed := p.inputOffset(len(p.graph.Inputs)), uint32(testSeed)
	noise := make([]float32, t.steps*size)
	fillNoise(noise, &seed)
	var tensors []rltools.Tensor
	for _, in := range p.graph.Inputs {
		var x []float32
		for step := range slices.Chunk(noise, size) {
			x = append(x, step[p.inputOffset(in.ID):][:in.Width()]...)
		}
		if r, ok := p.ranges[in.ID]; ok {
			r.unstandardize(x)
			t.shaping.add("%s;", p.kernels.call("unstandardize", p.address(in), in.Width(), r.meanName, r.precisionName, len(r.mean)))
		}
		tensors = append(tensors, rltools.NewTensor(widen(x), slices.Concat([]int{t.steps, 1}, in.Shape)...))
	}
	return tensors
}
