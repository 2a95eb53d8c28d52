package layers

import (
	"errors"
	"strconv"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// MLP is a chain of Dense layers, one for each size in Hidden and a last one of Units, whose
// parameters are prefixed "0.", "1." and so on. The first is in rltools.GroupInput and the last in
// rltools.GroupOutput.
type MLP struct {
	Units  int   `json:"units"`
	Hidden []int `json:"hidden"`
	// Activation follows each hidden layer. Left out it would be Identity, which is refused unless Linear is set.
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
