package optim

import (
	"cmp"
	"math"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/internal/backend"
	"hyperdrone/rltools/internal/graph"
	"hyperdrone/rltools/internal/store"
	"hyperdrone/rltools/model"
)

// AdamOptions holds Adam's settings. The zero value is PyTorch's Adam.
type AdamOptions struct {
	// LR is the learning rate, 1e-3 if left out. SetLR can make it 0.
	LR float64
	// Beta1 and Beta2 are 0.9 and 0.999 if nil. Set one with new(0.95).
	Beta1, Beta2 *float64
	// Epsilon, 1e-8 if nil, is added to the root of the second moment.
	Epsilon *float64
	// EpsilonSqrt is a floor under the second moment, before the root.
	EpsilonSqrt float64
	// WeightDecay is decoupled, as in AdamW.
	WeightDecay float64
	// ClipNorm, unless 0, scales the gradient of the updated parameters down to that L2 norm.
	ClipNorm float64
	// ClipValue, unless 0, then clamps each of its elements to ±ClipValue.
	ClipValue float64
	// Update chooses the parameters to change; the others and their moments stay as they are.
	// Decay chooses those of them that decay. nil chooses all. Constants are never changed.
	Update, Decay rltools.Selector
	// BiasLRFactor multiplies the learning rate of biases; 0 means 1.
	BiasLRFactor float64
	// GroupDecay is RLtools' decay, indexed by rltools.Group: each step takes ½·λ·θ from the weights
	// of that group, whatever the learning rate.
	GroupDecay [3]float64
}

// RLtoolsAdam returns RLtools' settings.
func RLtoolsAdam() AdamOptions { return AdamOptions{Epsilon: new(1e-7), EpsilonSqrt: 1e-7} }

// smallestEpsilon is float32's smallest normal number, rounded up.
const smallestEpsilon = 1.2e-38

// NewAdam makes an optimizer for a model of capability rltools.CapabilityGradient. With t counted from 1:
//
//	m ← β₁m + (1-β₁)g   v ← β₂v + (1-β₂)g²
//	θ ← (1 - lr·decay)·θ - lr·(m/(1-β₁ᵗ)) / (√max(v/(1-β₂ᵗ), ε_sqrt) + ε)
func NewAdam(m *model.Model, o AdamOptions) (*Optimizer, error) {
	a := &adam{AdamOptions: o, beta1: *cmp.Or(o.Beta1, new(0.9)), beta2: *cmp.Or(o.Beta2, new(0.999)), epsilon: *cmp.Or(o.Epsilon, new(1e-8))}
	if err := cmp.Or(
		check(1, setting{"beta1", a.beta1}, setting{"beta2", a.beta2}),
		check(store.Largest, setting{"eps", a.epsilon}, setting{"eps_sqrt", o.EpsilonSqrt}, setting{"bias_lr_factor", o.BiasLRFactor}),
		check(2, setting{"weight_decay", o.GroupDecay[rltools.GroupNormal]},
			setting{"weight_decay_input", o.GroupDecay[rltools.GroupInput]},
			setting{"weight_decay_output", o.GroupDecay[rltools.GroupOutput]}),
	); err != nil {
		return nil, err
	}
	if max(a.epsilon, o.EpsilonSqrt) < smallestEpsilon {
		return nil, fault.New(rltools.ErrArgument, "eps or eps_sqrt must be positive, or a zero gradient would divide 0 by 0")
	}
	return newOptimizer(m, common{o.LR, o.WeightDecay, o.ClipNorm, o.ClipValue, o.Update, o.Decay}, "adam", a, "first_moment", "second_moment")
}

type adam struct {
	AdamOptions
	beta1, beta2, epsilon float64
	// The bias corrections of the last step count, which most parameters share.
	steps         int64
	first, second float64
}

func (a *adam) run(p *graph.Parameter, lr float64, steps int64, decays bool) backend.Run {
	if p.Category == rltools.CategoryBiases {
		lr *= cmp.Or(a.BiasLRFactor, 1)
	}
	keep := 1.0
	if decays {
		keep -= lr * a.WeightDecay
		if p.Category != rltools.CategoryBiases {
			keep -= a.GroupDecay[p.Group] / 2
		}
	}
	if steps != a.steps {
		a.steps, a.first, a.second = steps, 1-math.Pow(a.beta1, float64(steps)), 1-math.Pow(a.beta2, float64(steps))
	}
	return backend.Run{Keep: keep, StepSize: lr / a.first, VarianceScale: 1 / a.second}
}

func (a *adam) update(state *store.Optimizer, u backend.Update) float64 {
	return state.Model.Device.Adam(backend.Adam{
		Update: u, M: state.Moments[0].Values.Buffer, V: state.Moments[1].Values.Buffer,
		Beta1: a.beta1, Beta2: a.beta2, Epsilon: a.epsilon, EpsilonSqrt: a.EpsilonSqrt,
	})
}
