package optim

import (
	"cmp"

	"hyperdrone/internal/engine"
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
	// EpsilonSqrt is a lower bound on the second moment, applied before the root.
	EpsilonSqrt float64
	// WeightDecay is decoupled, as in AdamW.
	WeightDecay float64
	// ClipNorm, unless 0, scales the gradient of the updated parameters down to that L2 norm.
	ClipNorm float64
	// ClipValue, unless 0, then clamps each of its elements to ±ClipValue.
	ClipValue float64
	// Update selects the parameters to change; the others and their moments stay as they are. Decay
	// selects which of them get weight decay. nil selects all. Constants are never changed. A batch
	// norm that Update leaves out uses its running statistics, and does not update them.
	Update, Decay rltools.Selector
	// BiasLRFactor multiplies the learning rate of biases; 0 means 1.
	BiasLRFactor float64
	// GroupDecay is RLtools' decay, indexed by rltools.Group: each step subtracts ½·λ·θ from the
	// weights of that group, whatever the learning rate.
	GroupDecay [3]float64
}

// RLtoolsAdam returns RLtools' settings.
func RLtoolsAdam() AdamOptions { return AdamOptions{Epsilon: new(1e-7), EpsilonSqrt: 1e-7} }

// NewAdam makes an optimizer for a model of capability rltools.CapabilityGradient. With t counted from 1:
//
//	m ← β₁m + (1-β₁)g   v ← β₂v + (1-β₂)g²
//	θ ← (1 - lr·decay)·θ - lr·(m/(1-β₁ᵗ)) / (√max(v/(1-β₂ᵗ), ε_sqrt) + ε)
func NewAdam(m *model.Model, o AdamOptions) (*Optimizer, error) {
	return made(engine.NewOptimizer((*engine.Model)(m), o.LR, engine.Settings{
		WeightDecay: o.WeightDecay, ClipNorm: o.ClipNorm, ClipValue: o.ClipValue,
		Beta1: *cmp.Or(o.Beta1, new(engine.DefaultBeta1)), Beta2: *cmp.Or(o.Beta2, new(engine.DefaultBeta2)),
		Epsilon: *cmp.Or(o.Epsilon, new(engine.DefaultEpsilon)), EpsilonSqrt: o.EpsilonSqrt,
		BiasLRFactor: cmp.Or(o.BiasLRFactor, 1), GroupDecay: o.GroupDecay,
	}, o.Update, o.Decay))
}
