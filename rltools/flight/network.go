package flight

import (
	"math"
	"reflect"
	"slices"

	"gonum.org/v1/gonum/floats"

	"hyperdrone/internal/engine"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
)

var inputShapes = [][]int{{Observations}}

// scaling makes the inputs near 0 in a hover, and about 1 in size otherwise.
func scaling() layers.ScaleShift {
	scale := slices.Concat(repeat(3, 3), repeat(2, 9), repeat(1, 3), repeat(0.3, 3), repeat(1, Actions))
	shift := make([]float64, Observations)
	shift[3], shift[7], shift[11] = -scale[3], -scale[7], -scale[11]
	return layers.ScaleShift{Scale: scale, Shift: shift}
}

func repeat(x float64, n int) []float64 { return slices.Repeat([]float64{x}, n) }

// newPolicy returns the model to train. An untrained one starts out giving the hover command.
func (o *TrainOptions) newPolicy(a Airframe) (*model.Model, error) {
	hover, config := 2*a.HoverCommand()-1, model.Config{Seed: o.Seed}
	var network layers.Sequential
	switch {
	case o.From != nil:
		if err := CheckPolicy(o.From); err != nil {
			return nil, err
		}
		if o.px4 {
			return withScaling(o.From)
		}
		return o.From.To(model.Config{})
	case o.Network != nil:
		bare, err := model.New(o.Network, inputShapes, model.Config{Capability: rltools.CapabilityForward})
		if err == nil {
			err = CheckPolicy(bare)
		}
		if err != nil {
			return nil, err
		}
		return model.New(layers.Sequential{
			scaling(), o.Network, layers.ScaleShift{Shift: []float64{math.Atanh(hover)}}, layers.Activation{Function: rltools.Tanh},
		}, inputShapes, config)
	case o.px4:
		network = px4Network(1.7, 0.02)
	default:
		network, hover = layers.Sequential{
			layers.GRU{Units: 32}, layers.Dense{Units: 24, Activation: rltools.ELU, Gain: 1.7},
			layers.Dense{Units: Actions, Activation: rltools.Tanh, Gain: 0.02},
		}, math.Atanh(hover)
	}
	policy, err := model.New(append(layers.Sequential{scaling()}, network...), inputShapes, config)
	if err != nil {
		return nil, err
	}
	tensors, err := policy.StateDict()
	if err != nil {
		return nil, err
	}
	tensors["3.biases"] = rltools.NewTensor(repeat(hover, Actions), Actions)
	return policy, policy.LoadStateDict(tensors)
}

// px4Network returns PX4's network, with these gains for the first and last layers' initial weights. 0 means 1.
func px4Network(first, last float64) layers.Sequential {
	return layers.Sequential{
		layers.Dense{Units: 16, Activation: rltools.ReLU, Gain: first}, layers.GRU{Units: 16}, layers.Dense{Units: Actions, Gain: last},
	}
}

// checkPX4Rotors requires the order of rotors that PX4 maps to its motors.
func checkPX4Rotors(a Airframe) error {
	for i, want := range [Actions][2]float64{{1, -1}, {-1, -1}, {-1, 1}, {1, 1}} {
		if a.Rotors[i][0]*want[0] <= 0 || a.Rotors[i][1]*want[1] <= 0 {
			return badOption("px4: rotors: PX4 expects the order front right, back right, back left, front left; reorder rotors and spin")
		}
	}
	return nil
}

// withoutScaling folds the scaling of a PX4 policy into its first layer, since PX4 has no layer for it.
func withoutScaling(policy *model.Model) (*model.Model, error) {
	s := scaling()
	return refold(policy, px4Network(0, 0), s.Scale, s.Shift)
}

// withScaling is the inverse of withoutScaling.
func withScaling(policy *model.Model) (*model.Model, error) {
	want, err := model.New(px4Network(0, 0), inputShapes, model.Config{})
	if err != nil {
		return nil, err
	}
	if !reflect.DeepEqual(operations(policy), operations(want)) {
		return nil, badOption("px4: the policy to continue from must have PX4's network: dense 16 with ReLU, GRU 16, dense 4")
	}
	s, inverse := scaling(), scaling()
	for i, scale := range s.Scale {
		inverse.Scale[i], inverse.Shift[i] = 1/scale, -s.Shift[i]/scale
	}
	return refold(policy, append(layers.Sequential{s}, px4Network(0, 0)...), inverse.Scale, inverse.Shift)
}

func operations(m *model.Model) (ops []graph.Op) {
	for _, node := range (*engine.Model)(m).Graph().Nodes {
		ops = append(ops, node.Op)
	}
	return ops
}

// refold copies the parameters of a PX4 policy's three layers into a new network, whose first dense layer
// then does to x what the old one did to x·scale + shift.
func refold(from *model.Model, network layers.Sequential, scale, shift []float64) (*model.Model, error) {
	to, err := model.New(network, inputShapes, model.Config{Seed: from.Config().Seed})
	if err != nil {
		return nil, err
	}
	if from, err = from.To(model.Config{DType: rltools.Float64}); err != nil {
		return nil, err
	}
	old, err := from.StateDict()
	if err != nil {
		return nil, err
	}
	tensors, err := to.StateDict()
	if err != nil {
		return nil, err
	}
	// Both lists end with the same layers' parameters.
	sources, targets := from.Parameters(), to.Parameters()
	count := min(len(sources), len(targets))
	sources, targets = sources[len(sources)-count:], targets[len(targets)-count:]
	for i, p := range targets {
		tensors[p.Name] = old[sources[i].Name]
	}
	weights, biases := tensors[targets[0].Name].Float64(), tensors[targets[1].Name].Float64()
	for unit := range biases {
		row := weights[unit*Observations:][:Observations]
		biases[unit] += floats.Dot(row, shift)
		floats.Mul(row, scale)
	}
	return to, to.LoadStateDict(tensors)
}
