package store

import (
	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
)

// Settings is what decides an optimizer's steps, besides its learning rate and the parameters that it updates.
// The options in package optim say what each means.
type Settings struct {
	WeightDecay, ClipNorm, ClipValue float64
	// Decayed follows the model's parameters. It is replaced, never changed.
	Decayed []bool

	Beta1, Beta2, Epsilon, EpsilonSqrt, BiasLRFactor float64
	GroupDecay                                       [3]float64

	Momentum float64
	Nesterov float64 // 0 or 1
}

// Number is one of the numeric settings.
type Number struct {
	// Name is the same in messages and files.
	Name  string
	Value *float64
	// The value must be at least 0 and less than Below.
	Default, Below float64
}

// Numbers lists the settings that an optimizer of that kind has.
func (s *Settings) Numbers(kind string) []Number {
	common := []Number{{"weight_decay", &s.WeightDecay, 0, Largest}, {"clip_norm", &s.ClipNorm, 0, Largest}, {"clip_value", &s.ClipValue, 0, Largest}}
	if kind == "sgd" {
		return append(common, Number{"momentum", &s.Momentum, 0, 1}, Number{"nesterov", &s.Nesterov, 0, 2})
	}
	return append(common, []Number{
		{"beta1", &s.Beta1, DefaultBeta1, 1},
		{"beta2", &s.Beta2, DefaultBeta2, 1},
		{"eps", &s.Epsilon, DefaultEpsilon, Largest},
		{"eps_sqrt", &s.EpsilonSqrt, 0, Largest},
		{"bias_lr_factor", &s.BiasLRFactor, 1, Largest},
		{"weight_decay_normal", &s.GroupDecay[rltools.GroupNormal], 0, 2},
		{"weight_decay_input", &s.GroupDecay[rltools.GroupInput], 0, 2},
		{"weight_decay_output", &s.GroupDecay[rltools.GroupOutput], 0, 2},
	}...)
}

// Adam's defaults are PyTorch's.
const (
	DefaultBeta1   = 0.9
	DefaultBeta2   = 0.999
	DefaultEpsilon = 1e-8
)

// smallestEpsilon is float32's smallest normal number, rounded up.
const smallestEpsilon = 1.2e-38

// Check refuses settings that no step could use.
func (s *Settings) Check(kind string) error {
	for _, n := range s.Numbers(kind) {
		if err := CheckSetting(n.Name, *n.Value, n.Below); err != nil {
			return err
		}
	}
	if kind == "adam" && max(s.Epsilon, s.EpsilonSqrt) < smallestEpsilon {
		return fault.New(rltools.ErrArgument, "eps or eps_sqrt must be positive, or a zero gradient would divide 0 by 0")
	}
	if s.Nesterov != 0 && s.Momentum == 0 {
		return fault.New(rltools.ErrArgument, "nesterov needs a momentum above 0")
	}
	return nil
}

// CheckSetting refuses a value that is negative, or not below the limit.
func CheckSetting(name string, value, below float64) error {
	if !(value >= 0 && value < below) {
		return fault.New(rltools.ErrArgument, "%s must be at least 0 and below %v, got %v", name, below, value)
	}
	return nil
}
