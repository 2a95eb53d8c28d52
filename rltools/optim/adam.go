package optim

import (
	"cmp"
	"math"

	"hyperdrone/rltools"
	"hyperdrone/rltools/internal/backend"
	"hyperdrone/rltools/internal/fault"
	"hyperdrone/rltools/internal/graph"
	"hyperdrone/rltools/internal/store"
	"hyperdrone/rltools/model"
)

// AdamOptions holds Adam's settings. Start from DefaultAdam or RLtoolsAdam.
type AdamOptions struct {
	Options
	Beta1, Beta2 float64
	// Epsilon is added to the root of the second moment; EpsilonSqrt is a floor under it, before the root.
	Epsilon, EpsilonSqrt float64
	// BiasLRFactor multiplies the learning rate of biases; 0 means 1.
	BiasLRFactor float64
	// GroupDecay is RLtools' decay, indexed by rltools.Group: each step takes ½·λ·θ from the weights
	// of that group, whatever the learning rate.
	GroupDecay [3]float64
}

// DefaultAdam returns PyTorch's settings.
func DefaultAdam() AdamOptions {
	return AdamOptions{Options: Options{LR: 1e-3}, Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-8}
}

// RLtoolsAdam returns RLtools' settings.
func RLtoolsAdam() AdamOptions {
	options := DefaultAdam()
	options.Epsilon, options.EpsilonSqrt = 1e-7, 1e-7
	return options
}

// smallestEpsilon is float32's smallest normal number, rounded up.
const smallestEpsilon = 1.2e-38

// NewAdam makes an optimizer for a model of capability rltools.Gradient. With t counted from 1:
//
//	m ← β₁m + (1-β₁)g   v ← β₂v + (1-β₂)g²
//	θ ← (1 - lr·decay)·θ - lr·(m/(1-β₁ᵗ)) / (√max(v/(1-β₂ᵗ), ε_sqrt) + ε)
func NewAdam(m *model.Model, o AdamOptions) (*Optimizer, error) {
	if err := cmp.Or(
		check(1, setting{"beta1", o.Beta1}, setting{"beta2", o.Beta2}),
		check(store.Largest, setting{"eps", o.Epsilon}, setting{"eps_sqrt", o.EpsilonSqrt}, setting{"bias_lr_factor", o.BiasLRFactor}),
		check(2, setting{"weight_decay", o.GroupDecay[rltools.GroupNormal]},
			setting{"weight_decay_input", o.GroupDecay[rltools.GroupInput]},
			setting{"weight_decay_output", o.GroupDecay[rltools.GroupOutput]}),
	); err != nil {
		return nil, err
	}
	if max(o.Epsilon, o.EpsilonSqrt) < smallestEpsilon {
		return nil, fault.New(rltools.ErrArgument, "eps or eps_sqrt must be positive, or a zero gradient would divide 0 by 0")
	}
	return newOptimizer(m, o.Options, "adam", (*adam)(&o), "first_moment", "second_moment")
}

type adam AdamOptions

func (a *adam) rates(p *graph.Parameter, r rates, decays bool) rates {
	if p.Category == rltools.CategoryBiases {
		r.lrFactor = cmp.Or(a.BiasLRFactor, 1)
	} else if decays {
		r.shrink = a.GroupDecay[p.Group] / 2
	}
	return r
}

func (a *adam) update(state *store.Optimizer, r run, scale, clamp float64) {
	s, lr := state.Model, state.LR*r.lrFactor
	s.Device.Adam(backend.Adam{
		Parameters: r.of(s.Values), Gradients: r.of(s.Gradients),
		M: r.of(state.Moments[0].Values), V: r.of(state.Moments[1].Values),
		Beta1: a.Beta1, Beta2: a.Beta2, Epsilon: a.Epsilon, EpsilonSqrt: a.EpsilonSqrt,
		GradientScale: scale, Clamp: clamp, Keep: 1 - lr*r.decay - r.shrink,
		StepSize:      lr / (1 - math.Pow(a.Beta1, float64(r.steps))),
		VarianceScale: 1 / (1 - math.Pow(a.Beta2, float64(r.steps))),
	})
}
