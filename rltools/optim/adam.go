package optim

import (
	"cmp"
	"math"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/store"
	"hyperdrone/rltools"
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
	// A batch norm that Update leaves out uses its running statistics, and they stay too.
	Update, Decay rltools.Selector
	// BiasLRFactor multiplies the learning rate of biases; 0 means 1.
	BiasLRFactor float64
	// GroupDecay is RLtools' decay, indexed by rltools.Group: each step takes ½·λ·θ from the weights
	// of that group, whatever the learning rate.
	GroupDecay [3]float64
}

// RLtoolsAdam returns RLtools' settings.
func RLtoolsAdam() AdamOptions { return AdamOptions{Epsilon: new(1e-7), EpsilonSqrt: 1e-7} }

// NewAdam makes an optimizer for a model of capability rltools.CapabilityGradient. With t counted from 1:
//
//	m ← β₁m + (1-β₁)g   v ← β₂v + (1-β₂)g²
//	θ ← (1 - lr·decay)·θ - lr·(m/(1-β₁ᵗ)) / (√max(v/(1-β₂ᵗ), ε_sqrt) + ε)
func NewAdam(m *model.Model, o AdamOptions) (*Optimizer, error) {
	return newOptimizer(m, "adam", o.LR, o.Update, o.Decay, store.Settings{
		WeightDecay: o.WeightDecay, ClipNorm: o.ClipNorm, ClipValue: o.ClipValue,
		Beta1: *cmp.Or(o.Beta1, new(store.DefaultBeta1)), Beta2: *cmp.Or(o.Beta2, new(store.DefaultBeta2)),
		Epsilon: *cmp.Or(o.Epsilon, new(store.DefaultEpsilon)), EpsilonSqrt: o.EpsilonSqrt,
		BiasLRFactor: cmp.Or(o.BiasLRFactor, 1), GroupDecay: o.GroupDecay,
	})
}

// adam keeps the bias corrections of the last step count, which most parameters share.
type adam struct {
	steps                       int64
	beta1, beta2, first, second float64
}

func (a *adam) run(s *store.Settings, p *graph.Parameter, lr float64, steps int64, decays bool) backend.Run {
	if p.Category == rltools.CategoryBiases {
		lr *= s.BiasLRFactor
	}
	keep := 1.0
	if decays {
		keep -= lr * s.WeightDecay
		if p.Category != rltools.CategoryBiases {
			keep -= s.GroupDecay[p.Group] / 2
		}
	}
	if steps != a.steps || s.Beta1 != a.beta1 || s.Beta2 != a.beta2 {
		*a = adam{steps, s.Beta1, s.Beta2, 1 - math.Pow(s.Beta1, float64(steps)), 1 - math.Pow(s.Beta2, float64(steps))}
	}
	return backend.Run{Keep: keep, StepSize: lr / a.first, VarianceScale: 1 / a.second}
}

func (*adam) update(state *store.Optimizer, u backend.Update) float64 {
	s := &state.Settings
	return state.Model.Device.Adam(backend.Adam{
		Update: u, M: state.Moments[0].Values.Buffer, V: state.Moments[1].Values.Buffer,
		Beta1: s.Beta1, Beta2: s.Beta2, Epsilon: s.Epsilon, EpsilonSqrt: s.EpsilonSqrt,
	})
}
