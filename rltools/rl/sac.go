package rl

import (
	"cmp"
	"math"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/optim"
)

type sac struct {
	offPolicy
	o        SACOptions
	logAlpha vector
	squasher *squasher
}

// NewSAC makes an agent for soft actor-critic, which needs bounded continuous actions.
func NewSAC(env Environment, o SACOptions) (_ *Agent, err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	s := &sac{o: o}
	if err := o.check(); err != nil {
		return nil, err
	}
	if err := s.init("sac", env, &s.o.ReplayOptions, s, 2, rltools.Identity); err != nil {
		return nil, err
	}
	s.o.TargetEntropy = new(*cmp.Or(o.TargetEntropy, new(-float64(s.spec.actions()))))
	if s.logAlpha, err = newVector(1, math.Log(o.Alpha), optim.AdamOptions{LR: o.LR}); err != nil {
		return nil, err
	}
	s.learners["log_alpha"] = s.logAlpha.learner
	if s.squasher, err = newSquasher(max(s.o.BatchSize, s.spec.Envs), s.spec.actions()); err != nil {
		return nil, err
	}
	return s.ready(s)
}

func (s *sac) options() any {
	o := s.o
	o.Options, o.TargetEntropy = o.clone(), new(*o.TargetEntropy)
	return o
}

func (s *sac) check() error                  { return s.o.check() }
func (s *sac) settable() map[string]*float64 { return map[string]*float64{"lr": &s.o.LR} }
func (s *sac) update() error                 { return s.train(2) }
func (s *sac) alpha() float32                { return float32(math.Exp(float64(s.logAlpha.values[0]))) }
func (s *sac) explore()                      { s.sample(s.output, s.chosen) }

// sample returns the actions' log-probabilities.
func (s *sac) sample(output rltools.Tensor, actions []float32) []float32 {
	return s.squasher.sample(s.random, output.Float32(), actions)
}

func (s *sac) propose() error {
	if err := s.actor.Evaluate(s.y, nil, s.nextIn...); err != nil {
		return err
	}
	alpha := s.alpha()
	for i, logProb := range s.sample(s.y, s.following.Float32()) {
		s.bonus[i] = -alpha * logProb
	}
	if err := s.actor.Forward(s.y, &evaluationMode, s.nowIn...); err != nil {
		return err
	}
	s.sample(s.y, s.proposed.Float32())
	return nil
}

// improve lowers the mean of α·log π - min Q, and lowers log α if the entropy is above its target.
func (s *sac) improve(value float64, dActions []float32) error {
	alpha, rows, entropy := s.alpha(), s.o.BatchSize, 0.0
	for _, logProb := range s.squasher.logProbs[:rows] {
		entropy -= float64(logProb)
	}
	entropy /= float64(rows)
	s.note("actor_loss", -float64(alpha)*entropy-value)
	s.note("entropy", entropy)
	s.note("alpha", float64(alpha))
	s.squasher.backward(s.dy.Float32(), s.y.Float32(), s.proposed.Float32(), dActions, alpha/float32(rows))
	if err := s.actor.descend(s.dy); err != nil || !s.o.LearnAlpha {
		return err
	}
	s.logAlpha.gradient[0] = float32(entropy - *s.o.TargetEntropy)
	return s.logAlpha.adam.Step()
}
