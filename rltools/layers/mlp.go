package layers

import (
	"strconv"

	"hyperdrone/rltools"
	"hyperdrone/rltools/internal/graph"
)

// MLP is a chain of Dense layers, one for each size in Hidden and a last one of Units, whose
// parameters are prefixed "0.", "1." and so on. The first is in rltools.GroupInput and the last in
// rltools.GroupOutput.
type MLP struct {
	Units  int   `json:"units"`
	Hidden []int `json:"hidden"`
	// Activation follows each hidden layer. Set it: left out, it is Identity and the network is linear.
	Activation       rltools.Activation `json:"activation"`
	OutputActivation rltools.Activation `json:"output_activation"`
	Init             Init               `json:"init"`
	// Gain and OutputGain multiply the initial weights of the hidden layers and of the last; 0 means 1.
	Gain       float64 `json:"gain"`
	OutputGain float64 `json:"output_gain"`
}

// Kind implements rltools.Layer.
func (MLP) Kind() string { return "mlp" }

func init() { graph.Register(MLP.lower) }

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
