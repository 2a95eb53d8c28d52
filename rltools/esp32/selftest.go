package esp32

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
)

const (
	// Above these sizes a model gets fewer steps, to bound the test's time and flash.
	manyMultiplyAdds = 1 << 20
	manyOutputs      = 128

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
	shaping statements
	// Every stride-th output is checked.
	stride     int
	answers    []float32 // [steps, checked outputs]
	tolerances []float32 // [checked outputs]
	// constants are read only by shaping.
	constants []array
}

// span is where the noise lies, before it is shaped into inputs. Its radius is a power of two.
type span struct{ centre, radius float32 }

// spans are tried in turn, until the model's logarithms, roots and exponentials have finite results.
var spans = []span{{0, 1}, {0.5, 0.25}, {0, 0.125}, {0.125, 0.0625}, {-0.5, 0.25}, {4, 2}, {64, 32}, {1024, 512}}

func newSelfTest(p *program) (t *selfTest, err error) {
	for _, s := range spans {
		t, err = selfTestWithin(p, s)
		if _, retry := errors.AsType[domainError](err); !retry {
			break
		}
	}
	return t, err
}

func selfTestWithin(p *program, s span) (*selfTest, error) {
	t := &selfTest{steps: testSteps(p), constants: p.calibratedRanges()}
	r, err := newReference(p, t.inputs(p, s))
	if err != nil {
		return nil, fmt.Errorf("the model refuses the self-test's inputs: %w", err)
	}
	exact := r.answers
	allowed := make([]float64, p.graph.Output.Width())
	for range trials {
		rounded, err := r.run(float32Roundoff)
		if err != nil {
			return nil, err
		}
		for i, y := range exact {
			j := i % len(allowed)
			allowed[j] = max(allowed[j], margin*math.Abs(rounded[p.graph.Output.ID][i]-y)+floor*max(1, math.Abs(y)))
		}
	}
	for _, y := range exact {
		t.answers = append(t.answers, float32(y))
	}
	for _, tolerance := range allowed {
		// A power of two does not depend on the last bits of this machine's arithmetic.
		t.tolerances = append(t.tolerances, float32(math.Exp2(math.Ceil(math.Log2(tolerance)))))
	}
	if p.fixed != nil {
		if err := t.expectIntegers(p, r.inputs); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(slices.Concat(t.answers, t.tolerances), func(x float32) bool { return !finite(x) }) {
		return nil, fault.New(rltools.ErrNotFinite,
			"the model's output is not finite in float32 for the self-test's inputs; check the scale of its parameters")
	}
	t.thin()
	return t, nil
}

// thin keeps at most manyOutputs of each step's answers. Their stride shares no factor with any
// axis, so they fall on different rows, columns and channels.
func (t *selfTest) thin() {
	outputs := len(t.tolerances)
	t.stride = (outputs + manyOutputs - 1) / manyOutputs
	for gcd(t.stride, outputs) > 1 {
		t.stride++
	}
	sample := func(all []float32) (kept []float32) {
		for step := range slices.Chunk(all, outputs) {
			for i := 0; i < outputs; i += t.stride {
				kept = append(kept, step[i])
			}
		}
		return kept
	}
	t.answers, t.tolerances = sample(t.answers), sample(t.tolerances)
}

func gcd(a, b int) int {
	for b > 0 {
		a, b = b, a%b
	}
	return a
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
func (t *selfTest) inputs(p *program, s span) []rltools.Tensor {
	size, seed := p.graph.InputWidth(), uint32(testSeed)
	noise := make([]float32, t.steps*size)
	fillNoise(noise, &seed)
	var tensors []rltools.Tensor
	limits := newIndexLimits(p.graph)
	var moves []inputRange
	if s != spans[0] && slices.ContainsFunc(limits[:len(p.graph.Inputs)], func(l []int) bool { return l == nil }) {
		r := inputRange{[]float32{s.centre}, []float32{1 / s.radius}, "test_centre", "test_precision"}
		moves, t.constants = append(moves, r), append(t.constants,
			newArray(r.meanName, "The middle of the noise, chosen so that the model's functions are defined", r.mean),
			newArray(r.precisionName, "One over the distance from there that it covers", r.precision))
	}
	for _, in := range p.graph.Inputs {
		var x []float32
		for step := range slices.Chunk(noise, size) {
			x = append(x, step[p.inputOffset(in.ID):][:in.Width()]...)
		}
		ranges := moves
		if limits[in.ID] != nil {
			t.shapeIndices(p, in, x, limits[in.ID])
			ranges = nil
		} else if r, ok := p.ranges[in.ID]; ok {
			ranges = append(slices.Clip(ranges), r)
		}
		for _, r := range ranges {
			r.unstandardize(x)
			t.shaping.add("%s;", p.kernels.call("unstandardize", p.address(in), in.Width(), r.meanName, r.precisionName, len(r.mean)))
		}
		tensors = append(tensors, rltools.NewTensor(widen(x), slices.Concat([]int{t.steps, 1}, in.Shape)...))
	}
	return tensors
}
