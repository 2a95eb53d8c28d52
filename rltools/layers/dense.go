package layers

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Dense is y = Activation(x·Wᵀ + b) on the last axis, with "weights" [Units, in] and "biases" [Units].
type Dense struct {
	Units      int                `json:"units"`
	Activation rltools.Activation `json:"activation"`
	Init       Init               `json:"init"`
	// Gain multiplies the initial weights; 0 means 1.
	Gain float64 `json:"gain"`
}

// Kind implements rltools.Layer.
func (Dense) Kind() string { return "dense" }

func (d Dense) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	s.Within("units", d.Units, 1)
	declareAffine(s, d.Init, d.Gain, d.Units, x.Features())
	op := graph.Affine{Positions: x.Positions(), In: x.Features(), Out: d.Units, Activation: d.Activation}
	return s.Node(op, graph.WithFeatures(x, d.Units), x)
}

// MLP is a chain of Dense layers, one for each size in Hidden and a last one of Units, whose
// parameters are prefixed "0.", "1." and so on. The first is in rltools.GroupInput and the last in
// rltools.GroupOutput.
type MLP struct {
	Units  int   `json:"units"`
	Hidden []int `json:"hidden"`
	// Activation follows each hidden layer. Its zero value, Identity, is refused unless Linear is set.
	Activation rltools.Activation `json:"activation"`
	// Linear confirms that the hidden layers are meant to have no activation.
	Linear           bool               `json:"-"`
	OutputActivation rltools.Activation `json:"output_activation"`
	Init             Init               `json:"init"`
	// Gain and OutputGain multiply the initial weights of the hidden layers and of the last; 0 means 1.
	Gain       float64 `json:"gain"`
	OutputGain float64 `json:"output_gain"`
}

// Kind implements rltools.Layer.
func (MLP) Kind() string { return "mlp" }

func (m MLP) isLinear() bool { return len(m.Hidden) > 0 && m.Activation == rltools.Identity }

// check refuses an Activation that was left out by mistake.
func (m MLP) check() error {
	if m.isLinear() && !m.Linear {
		return errors.New("its hidden layers have no activation; set Activation, such as rltools.ReLU, or else Linear")
	}
	if m.Linear && m.Activation != rltools.Identity {
		return errors.New("expected Activation or Linear, got both")
	}
	return nil
}

func (m MLP) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	s.Group = rltools.GroupInput
	for i, units := range m.Hidden {
		x = s.Lower(strconv.Itoa(i), Dense{units, m.Activation, m.Init, m.Gain}, x)
		s.Group = rltools.GroupNormal
	}
	s.Group = rltools.GroupOutput
	return s.Lower(strconv.Itoa(len(m.Hidden)), Dense{m.Units, m.OutputActivation, m.Init, m.OutputGain}, x)
}

// Embedding replaces each index with that row of "weights" [Classes, Units], which start standard
// normal: [n] gives [n, Units]. An index that is not a whole number below Classes is an error.
type Embedding struct {
	Classes int `json:"classes"`
	Units   int `json:"units"`
}

// Kind implements rltools.Layer.
func (Embedding) Kind() string { return "embedding" }

func (l Embedding) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	s.Within("units", l.Units, 1)
	if l.Classes < 1 || l.Classes > graph.MaxClasses {
		s.Fail(rltools.ErrArgument, "classes must be between 1 and %d, got %d", graph.MaxClasses, l.Classes)
	}
	s.Table("weights", func(random *rand.Rand) func() float64 { return random.NormFloat64 }, l.Classes, l.Units)
	return s.Node(graph.Gather{Classes: l.Classes, Units: l.Units}, slices.Concat(x.Shape, []int{l.Units}), x)
}

// LearnedVector ignores its input and gives "values" [Units] for every row. As a branch of a
// Parallel, it is a PPO policy's log-std.
type LearnedVector struct {
	Units   int     `json:"units"`
	Initial float64 `json:"initial"`
}

// Kind implements rltools.Layer.
func (LearnedVector) Kind() string { return "learned_vector" }

func (l LearnedVector) lower(s *graph.Scope, in []graph.Value) graph.Value {
	s.Within("units", l.Units, 1)
	s.Reaches("initial", l.Initial)
	s.Vector("values", rltools.CategoryBiases, constant(l.Initial), l.Units)
	return s.Node(graph.Constant{}, []int{l.Units}, s.One(in))
}
