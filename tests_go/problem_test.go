package tests

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/model"
)

// row is one line of the conformance table.
type row struct {
	name   string
	layer  rltools.Layer
	inputs [][]int
	// noise is the shape that a sampling layer draws, and logProb says that it has log π.
	noise   []int
	logProb bool
	// approximateSlope marks layers whose derivative is defined, not true.
	approximateSlope bool
	mode             rltools.Mode
	// large marks models with too many parameters to perturb, or to try under every capability.
	large bool
}

// problem is a row with random parameters and data, in float64.
type problem struct {
	row
	leading           []int
	parameters        []float64
	x                 [][]float64
	reset             []bool
	eps, dy, dLogProb []float64
}

func newProblem(t *testing.T, r row, steps, batch int, seed uint64) *problem {
	random, rows := rand.New(rand.NewPCG(seed, 1)), steps*batch
	m := build(t, r.layer, model.Config{Seed: seed}, r.inputs...)
	p := &problem{row: r, leading: []int{steps, batch}, parameters: inOrder(t, m, m.StateDict)}
	// Zeros and ones would hide a parameter that is ignored.
	for i := 0; i < len(p.parameters) && !r.large; i++ {
		p.parameters[i] = float64(float32(p.parameters[i] + 0.1*random.NormFloat64()))
	}
	for _, shape := range r.inputs {
		p.x = append(p.x, gaussian(random, rows*count(shape)))
	}
	for range rows {
		p.reset = append(p.reset, random.IntN(4) == 0)
	}
	p.dy = gaussian(random, rows*count(m.OutputShape()))
	if r.noise != nil {
		p.eps = gaussian(random, rows*count(r.noise))
	}
	if r.logProb {
		p.dLogProb = gaussian(random, rows*count(r.noise[:len(r.noise)-1]))
	}
	return p
}

// trial is a problem loaded into one model, with every tensor that its passes need.
type trial struct {
	*model.Model
	x, dx          []rltools.Tensor
	y, dy, logProb rltools.Tensor
	options        model.PassOptions
	back           model.BackwardOptions
}

func (p *problem) open(t *testing.T, config model.Config) *trial {
	m := build(t, p.layer, config, p.inputs...)
	setParameters(t, m, p.parameters)
	return p.attach(m)
}

func (p *problem) attach(m *model.Model) *trial {
	dtype := m.Config().DType
	batched := func(shape []int) []int { return slices.Concat(p.leading, shape) }
	s := &trial{Model: m, options: model.PassOptions{Reset: p.reset, Mode: p.mode}}
	for i, shape := range p.inputs {
		s.x = append(s.x, tensorOf(dtype, p.x[i], batched(shape)...))
		s.dx = append(s.dx, poisoned(dtype, batched(shape)...))
	}
	s.y, s.dy = poisoned(dtype, batched(m.OutputShape())...), tensorOf(dtype, p.dy, batched(m.OutputShape())...)
	if p.noise != nil {
		s.options.Noise = tensorOf(dtype, p.eps, batched(p.noise)...)
	}
	if p.logProb {
		shape := batched(p.noise[:len(p.noise)-1])
		s.logProb, s.back.DLogProb = poisoned(dtype, shape...), tensorOf(dtype, p.dLogProb, shape...)
	}
	return s
}

func (s *trial) evaluate(t *testing.T) []float64 {
	require.NoError(t, s.Evaluate(s.y, &s.options, s.x...))
	return valuesOf(s.y)
}

// forward returns the output followed by any log-probabilities.
func (s *trial) forward(t *testing.T) []float64 {
	require.NoError(t, s.Forward(s.y, &s.options, s.x...))
	if !s.logProb.IsZero() {
		require.NoError(t, s.LogProb(s.logProb))
	}
	return valuesOf(s.y, s.logProb)
}

// steps cuts a trial's tensors into one trial for each step, in the same memory.
func (s *trial) steps() []*trial {
	steps := make([]*trial, s.y.Shape()[0])
	for i := range steps {
		part := func(t rltools.Tensor) rltools.Tensor {
			n := t.Len() / len(steps)
			switch {
			case t.IsZero():
				return t
			case t.DType() == rltools.Float64:
				return rltools.NewTensor(t.Float64()[i*n:][:n], t.Shape()[1:]...)
			default:
				return rltools.NewTensor(t.Float32()[i*n:][:n], t.Shape()[1:]...)
			}
		}
		batch := s.y.Shape()[1]
		step := &trial{y: part(s.y), dy: part(s.dy), back: model.BackwardOptions{DLogProb: part(s.back.DLogProb)}}
		step.options = model.PassOptions{Mode: s.options.Mode, Reset: s.options.Reset[i*batch:][:batch], Noise: part(s.options.Noise)}
		for j := range s.x {
			step.x, step.dx = append(step.x, part(s.x[j])), append(step.dx, part(s.dx[j]))
		}
		steps[i] = step
	}
	return steps
}

// stepwise evaluates the sequence one step at a time, resetting the state by hand.
func (s *trial) stepwise(t *testing.T) (outputs []float64) {
	state := must(s.InitialState(s.y.Shape()[1]))
	for _, step := range s.steps() {
		y := poisoned(s.y.DType(), step.y.Shape()...)
		require.NoError(t, state.Reset(step.options.Reset))
		require.NoError(t, s.EvaluateStep(y, state, &model.PassOptions{Noise: step.options.Noise}, step.x...))
		outputs = append(outputs, valuesOf(y)...)
	}
	return outputs
}

// results is all that a problem's passes give.
type results struct{ evaluated, forward, dx, gradients []float64 }

// solve runs a problem in float64, which the finite differences and PyTorch vouch for.
func (p *problem) solve(t *testing.T) results {
	s := p.open(t, model.Config{DType: rltools.Float64})
	r := results{evaluated: s.evaluate(t), forward: s.forward(t)}
	require.NoError(t, s.BackwardFull(s.dy, &s.back, s.dx...))
	r.dx, r.gradients = valuesOf(s.dx...), inOrder(t, s.Model, s.GradientDict)
	return r
}
