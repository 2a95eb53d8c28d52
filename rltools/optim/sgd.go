package optim

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/store"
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
	settings := store.Settings{WeightDecay: o.WeightDecay, ClipNorm: o.ClipNorm, ClipValue: o.ClipValue, Momentum: o.Momentum}
	if o.Nesterov {
		settings.Nesterov = 1
	}
	return newOptimizer(m, "sgd", o.LR, o.Update, o.Decay, settings)
}

type sgd struct{}

func (sgd) run(s *store.Settings, _ *graph.Parameter, lr float64, _ int64, decays bool) backend.Run {
	if decays {
		return backend.Run{StepSize: lr, Decay: s.WeightDecay}
	}
	return backend.Run{StepSize: lr}
}

func (sgd) update(state *store.Optimizer, u backend.Update) float64 {
	op := backend.SGD{Update: u, Momentum: state.Settings.Momentum, Nesterov: state.Settings.Nesterov != 0}
	if len(state.Moments) > 0 {
		op.V = state.Moments[0].Values.Buffer
	}
	return state.Model.Device.SGD(op)
}
