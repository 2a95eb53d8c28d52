package rl

import (
	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/model"
)

type td3 struct {
	offPolicy
	o      TD3Options
	target *model.Model
}

// NewTD3 makes an agent for twin delayed deep deterministic policy gradients, which needs bounded continuous actions.
func NewTD3(env Environment, o TD3Options) (_ *Agent, err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	t := &td3{o: o}
	if err := o.check(); err != nil {
		return nil, err
	}
	if err := t.init("td3", env, &t.o.ReplayOptions, t, 1, rltools.Tanh); err != nil {
		return nil, err
	}
	if t.target, err = t.newTarget("actor"); err != nil {
		return nil, err
	}
	return t.ready(t)
}

func (t *td3) options() any {
	o := t.o
	o.Options = o.clone()
	return o
}

func (t *td3) check() error { return t.o.check() }

func (t *td3) settable() map[string]*float64 {
	return map[string]*float64{"lr": &t.o.LR, "noise": &t.o.Noise}
}

func (t *td3) update() error {
	if (t.Updates()+1)%t.o.PolicyDelay == 0 {
		return t.train(1)
	}
	return t.train(0)
}

func (t *td3) explore() { t.perturb(t.chosen, t.output.Float32(), t.o.Noise, 2) }

// perturb adds clipped normal noise, and keeps the sum within ±1.
func (t *td3) perturb(dst, actions []float32, deviation, limit float64) {
	for i, action := range actions {
		dst[i] = min(max(action+float32(min(max(deviation*t.random.NormFloat64(), -limit), limit)), -1), 1)
	}
}

func (t *td3) propose() error {
	if err := t.target.Evaluate(t.following, nil, t.nextIn...); err != nil {
		return err
	}
	if t.perturb(t.following.Float32(), t.following.Float32(), t.o.TargetNoise, t.o.TargetNoiseClip); t.actorCritics == 0 {
		return nil
	}
	return t.actor.Forward(t.proposed, &evaluationMode, t.nowIn...)
}

// improve raises the first critic's mean value.
func (t *td3) improve(value float64, dActions []float32) error {
	t.note("actor_loss", -value)
	copy(t.dy.Float32(), dActions)
	if err := t.actor.descend(t.dy); err != nil {
		return err
	}
	return t.target.PolyakUpdate(t.actor.Model, 1-t.o.Tau)
}
