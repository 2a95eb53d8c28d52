package engine

import (
	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
)

// Settings holds an optimizer's settings, except its learning rate and its selectors. The options
// in package optim say what each means.
type Settings struct {
	// SGD is false for Adam.
	SGD                              bool
	WeightDecay, ClipNorm, ClipValue float64

	Beta1, Beta2, Epsilon, EpsilonSqrt, BiasLRFactor float64
	GroupDecay                                       [3]float64

	Momentum float64
	Nesterov float64 // 0 or 1
}

// largest bounds an optimizer's settings and gradients, so that their squares fit in float32. An
// infinite second moment would freeze its parameter permanently.
const largest = 1e19

// kind is the optimizer's name in files.
func (s *Settings) kind() string {
	if s.SGD {
		return "sgd"
	}
	return "adam"
}

// momentNames returns the names that the moments have in files.
func (s *Settings) momentNames() []string {
	switch {
	case !s.SGD:
		return []string{"first_moment", "second_moment"}
	case s.Momentum > 0:
		return []string{"velocity"}
	default:
		return nil
	}
}

// number is one of the numeric settings. It must be at least 0 and less than below.
type number struct {
	// name is the same in messages and files.
	name         string
	value        *float64
	usual, below float64
}

func (s *Settings) numbers() []number {
	common := []number{{"weight_decay", &s.WeightDecay, 0, largest}, {"clip_norm", &s.ClipNorm, 0, largest}, {"clip_value", &s.ClipValue, 0, largest}}
	if s.SGD {
		return append(common, number{"momentum", &s.Momentum, 0, 1}, number{"nesterov", &s.Nesterov, 0, 2})
	}
	return append(common, []number{
		{"beta1", &s.Beta1, DefaultBeta1, 1},
		{"beta2", &s.Beta2, DefaultBeta2, 1},
		{"eps", &s.Epsilon, DefaultEpsilon, largest},
		{"eps_sqrt", &s.EpsilonSqrt, 0, largest},
		{"bias_lr_factor", &s.BiasLRFactor, 1, largest},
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

// check refuses settings that no step could use.
func (s *Settings) check() error {
	for _, n := range s.numbers() {
		if err := checkSetting(n.name, *n.value, n.below); err != nil {
			return err
		}
	}
	if !s.SGD && max(s.Epsilon, s.EpsilonSqrt) < smallestEpsilon {
		return fault.New(rltools.ErrArgument, "eps or eps_sqrt must be positive, or a zero gradient would divide 0 by 0")
	}
	if s.Nesterov != 0 && s.Momentum == 0 {
		return fault.New(rltools.ErrArgument, "nesterov needs a momentum above 0")
	}
	return nil
}

// checkSetting refuses a value that is negative, or not below the limit.
func checkSetting(name string, value, below float64) error {
	if !(value >= 0 && value < below) {
		return fault.New(rltools.ErrArgument, "%s must be at least 0 and below %v, got %v", name, below, value)
	}
	return nil
}
