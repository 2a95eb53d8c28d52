package rl

import (
	"cmp"
	"fmt"
	"math"

	"hyperdrone/internal/fault"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
	"hyperdrone/rltools/optim"
)

// ppo collects a rollout, and then trains on batches of its sequences. Without a recurrent network, a sequence is one step.
type ppo struct {
	*Agent
	o       PPOOptions
	at      ppoProgress
	critic  learner
	logStd  vector // empty for discrete actions
	rollout rollout
	// recurrent holds the actor's states, then the critic's.
	recurrent [2]recurrentStates
	// discounted is each environment's discounted return so far, whose deviation scales the rewards.
	discounted []float32
	spread     *moments

	// length is the number of steps in a sequence, and batches the number of batches in an epoch.
	length, batches int
	// order is this epoch's shuffle of the sequences, which are numbered by time and then by environment.
	order []int
	minibatch
	halves *pair[*ppo]

	// output is the actor's output for the environments, and value a recurrent critic's.
	output, value rltools.Tensor
	// shared holds what the ranks are summing, and is nil at other times.
	shared, sharedRoom []float64
}

type ppoProgress struct {
	// Collected counts the rollout's steps. Once it is full and Estimated, Batches counts the updates on it.
	Collected int  `json:"collected"`
	Estimated bool `json:"estimated"`
	Batches   int  `json:"batches"`
}

// NewPPO makes an agent for proximal policy optimisation, with continuous or discrete actions. Its networks may be recurrent.
func NewPPO(env Environment, o PPOOptions) (_ *Agent, err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	p := &ppo{o: o}
	if err := o.check(); err != nil {
		return nil, err
	}
	if p.Agent, err = newAgent("ppo", env, &p.o.Options, o.Rank); err != nil {
		return nil, err
	}
	if err := p.build(); err != nil {
		return nil, err
	}
	if err := p.allocate(); err != nil {
		return nil, fmt.Errorf("a rollout of %d steps in each of %d environments: %w", p.o.Rollout, p.spec.Envs, err)
	}
	return p.ready(p)
}

func (p *ppo) build() error {
	o, actorShapes, criticShapes := &p.o, p.parts.shapes(p.actorSees), p.parts.shapes(p.criticSees)
	design := designer{&o.Options, layers.Orthogonal, math.Sqrt2}
	adam := optim.AdamOptions{LR: o.LR, Epsilon: new(1e-5), ClipNorm: o.MaxGradNorm}
	actor, actorErr := design.network("actor", o.Actor.Layer, actorShapes, layers.Dense{Units: p.outputs(), Init: layers.Orthogonal, Gain: 0.01})
	critic, err := design.network("critic", p.criticBody(), criticShapes, layers.Dense{Units: 1, Init: layers.Orthogonal})
	if err := cmp.Or(actorErr, err); err != nil {
		return err
	}
	if p.actor, err = p.learner("actor", actor, actorShapes, adam); err != nil {
		return err
	}
	if p.critic, err = p.learner("critic", critic, criticShapes, adam); err != nil || p.spec.Choices > 0 {
		return err
	}
	p.logStd, err = newVector(p.outputs(), o.LogStd, adam)
	p.learners["log_std"] = p.logStd.learner
	return err
}

func (p *ppo) outputs() int { return max(p.spec.Choices, len(p.spec.Low)) }

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func (p *ppo) allocate() (err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	o, envs := &p.o, p.spec.Envs
	o.Rollout = cmp.Or(o.Rollout, max(32, ceilDiv(2048, envs)))
	rows := o.Rollout * envs
	if rows < 2 || rows > mostSteps || o.BatchSize == 1 {
		return badOption("expected 2 to %d steps in a rollout, and a batch_size of at least 2", mostSteps)
	}
	o.BatchSize = min(cmp.Or(o.BatchSize, max(128, rows/16)), rows)
	if p.length = 1; p.actor.Recurrent() || p.critic.Recurrent() {
		p.length = min(o.Sequence, o.Rollout)
	}
	// Batches are as equal as they can be, so that none is left with a few steps.
	sequences := ceilDiv(o.Rollout, p.length) * envs
	p.batches = min(ceilDiv(rows, o.BatchSize), sequences, rows/2)
	width := ceilDiv(sequences, p.batches)

	if err := memory.Check[byte](rows * 2 * p.parts.storedBytes()); err != nil {
		return err
	}
	p.rollout, p.order = newRollout(p.parts, envs, o.Rollout, p.spec.actions()), memory.Aligned[int](sequences)
	p.discounted, p.spread = memory.Aligned[float32](envs), newMoments(1)
	p.output, p.value = newTensor([]int{envs}, p.outputs()), newTensor([]int{envs}, 1)
	p.minibatch, p.halves = p.newMinibatch(width), newPair(p, p.critic, p.length*width)
	for i, m := range []*model.Model{p.actor.Model, p.critic.Model} {
		if p.recurrent[i], err = newRecurrentStates(m, envs, sequences, width); err != nil {
			return err
		}
	}
	return nil
}

func (p *ppo) options() any {
	o := p.o
	o.Options = o.clone()
	return o
}

func (p *ppo) check() error { return p.o.check() }

func (p *ppo) settable() map[string]*float64 {
	return map[string]*float64{"lr": &p.o.LR, "clip": &p.o.Clip, "entropy": &p.o.Entropy}
}

func (p *ppo) act() error {
	p.seen.take(p.observations, p.width)
	var err error
	if states := &p.recurrent[0]; states.live == nil {
		err = p.actor.Evaluate(p.output, nil, p.inputs...)
	} else {
		if p.at.Collected%p.length == 0 {
			states.mark(p.at.Collected / p.length * p.spec.Envs)
		}
		err = p.actor.EvaluateStep(p.output, states.live, &model.PassOptions{Reset: p.first}, p.inputs...)
	}
	if err != nil {
		return err
	}
	output := p.output.Float32()
	if err := p.checkOutput(output); err != nil {
		return err
	}
	logProbs := p.rollout.logProbs[p.at.Collected*p.spec.Envs:][:p.spec.Envs]
	if p.spec.Choices > 0 {
		sampleChoices(p.random, output, p.chosen, logProbs)
	} else {
		sampleNormal(p.random, output, p.logStd.values, p.chosen, logProbs)
	}
	return nil
}

func (p *ppo) record() {
	r, first := &p.rollout, p.at.Collected*p.spec.Envs
	p.at.Collected++
	copy(r.actions[first*p.spec.actions():], p.chosen)
	copy(r.rewards[first:], p.rewards)
	for env, idle := range p.idle {
		var flags byte
		if p.first[env] {
			flags, p.discounted[env] = stepFirst, 0
		}
		switch {
		case idle:
			flags |= stepIdle
		case p.terminated[env]:
			flags |= stepTerminated
		case p.truncated[env] || p.at.Collected == r.steps:
			flags |= stepCut
			r.final.put(first+env, p.row(p.reached, env))
		}
		r.flags[first+env] = flags
		r.observations.put(first+env, p.row(p.observations, env))
		if !idle {
			p.parts.count(p.row(p.observations, env))
			p.discounted[env] = float32(p.o.Gamma)*p.discounted[env] + p.rewards[env]
			p.spread.add(p.discounted[env : env+1])
		}
	}
}

func (p *ppo) cut() {
	r := &p.rollout
	for env := 0; p.at.Collected > 0 && env < r.envs; env++ {
		if row := (p.at.Collected-1)*r.envs + env; r.flags[row]&^stepFirst == 0 {
			r.flags[row] |= stepCut
			r.final.put(row, p.row(p.observations, env))
		}
	}
}

func (p *ppo) phase() Phase {
	switch {
	case p.shared != nil:
		return Sharing
	case p.at.Collected == p.rollout.steps:
		return Updating
	}
	return Acting
}

func (p *ppo) update() error {
	switch alone := p.o.Ranks == 1; {
	case !p.at.Estimated && (alone || p.shared != nil):
		return p.estimate()
	case !p.at.Estimated:
		p.shareStatistics()
		return nil
	case p.shared != nil:
		p.takeGradients()
		return p.finishBatch(p.halves.run((*ppo).apply))
	case alone:
		p.nextBatch()
		return p.finishBatch(p.halves.run((*ppo).train))
	}
	p.nextBatch()
	if err := p.halves.run((*ppo).differentiate); err != nil {
		return err
	}
	p.shareGradients()
	return nil
}

// estimate computes the values and advantages of a full rollout. The observation statistics are
// updated first, so that the policy is always trained with the ones that it is exported with.
func (p *ppo) estimate() error {
	p.takeStatistics()
	p.parts.merge()
	p.spread.merge()
	evaluate := p.evaluateRows
	if p.critic.Recurrent() {
		evaluate = p.evaluateSteps
	}
	if err := evaluate(); err != nil {
		return err
	}
	scale := float32(1)
	if p.o.ScaleRewards {
		scale = p.rewardScale()
	}
	p.rollout.estimate(float32(p.o.Gamma), float32(p.o.Lambda), scale)
	p.at.Estimated = true
	return nil
}

// rewardScale includes a little of the mean. Otherwise a nearly constant return would be scaled up without
// limit.
func (p *ppo) rewardScale() float32 {
	mean, variance := p.spread.totals[1], p.spread.totals[2]
	return float32(1 / cmp.Or(math.Sqrt(variance+1e-4*mean*mean), 1))
}

// evaluateRows runs the critic on every step's observation, and on the final observation of each cut step.
func (p *ppo) evaluateRows() error {
	r := &p.rollout
	for _, job := range [...]struct {
		from   *store
		values []float32
		flags  byte
	}{{r.observations, r.values, 0}, {r.final, r.advantages, stepCut}} {
		count := 0
		for row, flags := range r.flags {
			if flags&job.flags == job.flags {
				p.rows[count] = row
				count++
			}
			if count == len(p.rows) || count > 0 && row == len(r.flags)-1 {
				clear(p.rows[count:])
				p.batch.gather(job.from, p.rows)
				if err := p.critic.Evaluate(p.y[1], nil, p.x[1]...); err != nil {
					return err
				}
				for i, value := range p.y[1].Float32()[:count] {
					job.values[p.rows[i]] = value
				}
				count = 0
			}
		}
	}
	return nil
}

// evaluateSteps is evaluateRows for a recurrent critic.
func (p *ppo) evaluateSteps() error {
	r, states, inputs := &p.rollout, &p.recurrent[1], p.seen.inputs(p.criticSees)
	rows, first, kept := make([]int, r.envs), make([]bool, r.envs), memory.Aligned[float32](r.envs*states.size)
	value := func(from *store, dst []float32, reset []bool) error {
		p.seen.gather(from, rows)
		err := p.critic.EvaluateStep(p.value, states.live, &model.PassOptions{Reset: reset}, inputs...)
		copy(dst[rows[0]:], p.value.Float32())
		return err
	}
	for step := range r.steps {
		if step%p.length == 0 {
			states.mark(step / p.length * r.envs)
		}
		var all byte
		for env := range rows {
			rows[env] = step*r.envs + env
			first[env], all = r.flags[rows[env]]&stepFirst != 0, all|r.flags[rows[env]]
		}
		err := value(r.observations, r.values, first)
		if err == nil && all&stepCut != 0 {
			states.read(kept)
			err = value(r.final, r.advantages, nil)
			states.write(kept)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// finishBatch moves on even after an error, so that the agent is not stuck on that batch.
func (p *ppo) finishBatch(err error) error {
	if p.at.Batches+1 == p.batches*p.o.Epochs || p.movedTooFar() {
		p.at = ppoProgress{}
	} else {
		p.at.Batches++
	}
	if err != nil || p.count == 0 {
		return err
	}
	p.progress.Updates++
	p.note("actor_loss", p.actorLoss)
	p.note("critic_loss", p.criticLoss)
	p.note("entropy", p.entropy)
	p.note("kl", p.divergence)
	p.note("clip_fraction", p.clipped)
	return nil
}

func (p *ppo) list(c *contents) {
	c.values["ppo"] = &p.at
	c.arrays["discounted"], c.arrays["order"] = p.discounted, p.order
	p.spread.list(c, len(p.parts))
	// The current step may have its log-probabilities already.
	p.rollout.list(c, min(p.at.Collected+1, p.rollout.steps))
	p.recurrent[0].list(c, "actor")
	p.recurrent[1].list(c, "critic")
}
