package optim

import (
	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/internal/backend"
	"hyperdrone/rltools/internal/graph"
	"hyperdrone/rltools/internal/store"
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
	if err := check(1, setting{"momentum", o.Momentum}); err != nil {
		return nil, err
	}
	settings := common{o.LR, o.WeightDecay, o.ClipNorm, o.ClipValue, o.Update, o.Decay}
	if o.Momentum > 0 {
		return newOptimizer(m, settings, "sgd", (*sgd)(&o), "velocity")
	}
	if o.Nesterov {
		return nil, fault.New(rltools.ErrArgument, "nesterov needs a momentum above 0")
	}
	return newOptimizer(m, settings, "sgd", (*sgd)(&o))
}

type sgd SGDOptions

func (o *sgd) run(_ *graph.Parameter, lr float64, _ int64, decays bool) backend.Run {
	if decays {
		return backend.Run{StepSize: lr, Decay: o.WeightDecay}
	}
	return backend.Run{StepSize: lr}
}

func (o *sgd) update(state *store.Optimizer, u backend.Update) float64 {
	op := backend.SGD{Update: u, Momentum: o.Momentum, Nesterov: o.Nesterov}
	if len(state.Moments) > 0 {
		op.V = state.Moments[0].Values.Buffer
	}
	return state.Model.Device.SGD(op)
}
