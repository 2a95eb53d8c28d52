// Package selftest makes the known answers that an export checks itself against.
package selftest

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/esp32/internal/csyntax"
	"hyperdrone/rltools/esp32/internal/emit"
	"hyperdrone/rltools/esp32/internal/fold"
	"hyperdrone/rltools/esp32/internal/quantize"
	"hyperdrone/rltools/esp32/internal/reference"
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

// Test is a known-answer sequence. Its inputs are generated, so they take no flash.
type Test struct {
	Steps int
	// Every Stride-th output is checked.
	Stride     int
	answers    []float32 // [steps, checked outputs]
	tolerances []float32 // [checked outputs]
	// Constants holds the arrays that Shaping reads, then the answers and their tolerances.
	Constants []csyntax.Array
	shaping   []func(c *csyntax.Statements, code *emit.Program)
}

// Shaping returns the C that turns noise into the test's inputs, and adds the kernels that it calls to code.
func (t *Test) Shaping(code *emit.Program) (c csyntax.Statements) {
	for _, add := range t.shaping {
		add(&c, code)
	}
	return c
}

// span is where the noise lies, before it is shaped into inputs. Its radius is a power of two.
type span struct{ centre, radius float32 }

// spans are tried in turn, until the model's logarithms, roots and exponentials have finite results.
var spans = []span{{0, 1}, {0.5, 0.25}, {0, 0.125}, {0.125, 0.0625}, {-0.5, 0.25}, {4, 2}, {64, 32}, {1024, 512}}

// New chooses the inputs and computes the answers. integers is nil for float32.
func New(p *fold.Program, integers *quantize.Program) (t *Test, err error) {
	for _, s := range spans {
		t, err = within(p, integers, s)
		if _, retry := errors.AsType[domainError](err); !retry {
			break
		}
	}
	return t, err
}

func within(p *fold.Program, integers *quantize.Program, s span) (*Test, error) {
	t := &Test{Steps: testSteps(p)}
	r, err := newRounding(p, t.inputs(p, s))
	if err != nil {
		return nil, fmt.Errorf("the model refuses the self-test's inputs: %w", err)
	}
	exact := r.answers
	allowed := make([]float64, p.Graph.Output.Width())
	for range trials {
		rounded, err := r.run(reference.Roundoff)
		if err != nil {
			return nil, err
		}
		for i, y := range exact {
			j := i % len(allowed)
			allowed[j] = max(allowed[j], margin*math.Abs(rounded[p.Graph.Output.ID][i]-y)+floor*max(1, math.Abs(y)))
		}
	}
	origin := "the library computes them in float64"
	if integers != nil {
		origin = "the int16 arithmetic gives them"
		if exact, err = integerAnswers(integers, r.inputs, allowed); err != nil {
			return nil, err
		}
	}
	for _, y := range exact {
		t.answers = append(t.answers, float32(y))
	}
	for _, tolerance := range allowed {
		// A power of two does not depend on the last bits of this machine's arithmetic.
		t.tolerances = append(t.tolerances, float32(math.Exp2(math.Ceil(math.Log2(tolerance)))))
	}
	if slices.ContainsFunc(slices.Concat(t.answers, t.tolerances), func(x float32) bool { return !reference.Finite(x) }) {
		return nil, fault.New(rltools.ErrNotFinite,
			"the model's output is not finite in float32 for the self-test's inputs; check the scale of its parameters")
	}
	t.thin()
	t.Constants = append(t.Constants,
		csyntax.NewArray("test_answers", "The self-test's outputs, step by step, as "+origin, t.answers),
		csyntax.NewArray("test_tolerances", "For each checked output, the error that rounding can explain, with a margin", t.tolerances))
	return t, nil
}

// Outputs returns how many of a step's are checked.
func (t *Test) Outputs() int { return len(t.tolerances) }

// thin keeps at most manyOutputs of each step's answers. Their stride shares no factor with any
// axis, so they fall on different rows, columns and channels.
func (t *Test) thin() {
	outputs := len(t.tolerances)
	t.Stride = (outputs + manyOutputs - 1) / manyOutputs
	for gcd(t.Stride, outputs) > 1 {
		t.Stride++
	}
	sample := func(all []float32) (kept []float32) {
		for step := range slices.Chunk(all, outputs) {
			for i := 0; i < outputs; i += t.Stride {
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

func testSteps(p *fold.Program) int {
	usual, least := 4, 1
	if p.Graph.Recurrent() {
		usual, least = 8, 3
	}
	if p.MultiplyAdds() > manyMultiplyAdds || p.Graph.Output.Width() > manyOutputs {
		return least
	}
	return usual
}

// inputs returns each input as [steps, 1, ...], and adds the C that produces the same numbers.
func (t *Test) inputs(p *fold.Program, s span) []rltools.Tensor {
	size, seed := p.Graph.InputWidth(), uint32(Seed)
	noise := make([]float32, t.Steps*size)
	fillNoise(noise, &seed)
	var tensors []rltools.Tensor
	limits := IndexLimits(p.Graph)
	var moves []inputRange
	if s != spans[0] && slices.ContainsFunc(limits[:len(p.Graph.Inputs)], func(l []int) bool { return l == nil }) {
		r := inputRange{[]float32{s.centre}, []float32{1 / s.radius}, "test_centre", "test_precision"}
		moves, t.Constants = append(moves, r), append(t.Constants,
			csyntax.NewArray(r.meanName, "The middle of the noise, chosen so that the model's functions are defined", r.mean),
			csyntax.NewArray(r.precisionName, "One over the distance from there that it covers", r.precision))
	}
	for _, in := range p.Graph.Inputs {
		var x []float32
		for step := range slices.Chunk(noise, size) {
			x = append(x, step[p.InputOffset(in.ID):][:in.Width()]...)
		}
		ranges := moves
		if limits[in.ID] != nil {
			t.shapeIndices(in, x, limits[in.ID])
			ranges = nil
		} else if r, ok := standardized(p, in); ok {
			t.Constants = append(t.Constants,
				csyntax.NewArray(r.meanName, "Where the model expects an input, for the self-test", r.mean),
				csyntax.NewArray(r.precisionName, "One over its deviation from there", r.precision))
			ranges = append(slices.Clip(ranges), r)
		}
		for _, r := range ranges {
			r.unstandardize(x)
			t.shaping = append(t.shaping, func(c *csyntax.Statements, code *emit.Program) {
				c.Add("%s;", code.Kernels.Call("unstandardize", code.Memory.Values[in.ID].String(), in.Width(), r.meanName, r.precisionName, len(r.mean)))
			})
		}
		tensors = append(tensors, rltools.NewTensor(reference.Widen(x), slices.Concat([]int{t.Steps, 1}, in.Shape)...))
	}
	return tensors
}
