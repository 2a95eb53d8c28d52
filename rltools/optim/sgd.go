package optim

import (
	"hyperdrone/internal/engine"
	"hyperdrone/rltools"
	"hyperdrone/rltools/model"
)

// SGDOptions holds the settings of stochastic gradient descent.
type SGDOptions struct {
	// LR is the learning rate, 1e-3 if left out. SetLR can make it 0.
	LR       float64
	Momentum float64
	Nesterov bool
	// WeightDecay is added to the gradient.
	WeightDecay float64
	// ClipNorm, ClipValue, Update and Decay are as in AdamOptions.
	ClipNorm, ClipValue float64
	Update, Decay       rltools.Selector
}

// NewSGD makes an optimizer for a model of capability rltools.CapabilityGradient:
//
//	g ← g + decay·θ   v ← μv + g   θ ← θ - lr·v, or with Nesterov θ - lr·(μv + g)
func NewSGD(m *model.Model, o SGDOptions) (*Optimizer, error) {
	settings := engine.Settings{SGD: true, WeightDecay: o.WeightDecay, ClipNorm: o.ClipNorm, ClipValue: o.ClipValue, Momentum: o.Momentum}
	if o.Nesterov {
		settings.Nesterov = 1
	}
	return made(engine.NewOptimizer((*engine.Model)(m), o.LR, settings, o.Update, o.Decay))
}
