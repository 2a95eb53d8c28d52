package rl

import (
	"cmp"
	"fmt"
	"strings"

	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/model"
	"hyperdrone/rltools/optim"
)

// offPolicy is what SAC and TD3 share: a replay buffer, and two critics with their targets.
type offPolicy struct {
	*Agent
	settings *ReplayOptions
	rule     rule
	replay   *replay
	// owed is the number of updates that are due.
	owed    float64
	critics [2]qNetwork
	halves  *pair[*offPolicy]
	// actorCritics is the number of critics that the actor learns from in this update. If it is 0, the targets
	// are not updated either.
	actorCritics int

	// output is the actor's output for the environments.
	output rltools.Tensor
	// rows holds the batch's indices in the replay buffer.
	rows          []int
	now, next     *batch
	nowIn, nextIn []rltools.Tensor
	// taken holds the actions from the buffer, proposed the actor's for the same observations, and following the
	// actor's for the next observations.
	taken, proposed, following rltools.Tensor
	// bonus is added to the value of the next observation.
	bonus []float32
	y, dy rltools.Tensor
}

// rule is the actor's part of an update, which differs between SAC and TD3.
type rule interface {
	// explore adds exploration noise to output, and writes the result to Agent.chosen.
	explore()
	// propose writes following and bonus. Unless actorCritics is 0, it also writes proposed, with a
	// forward pass.
	propose() error
	// improve updates the actor. value is the mean of the critics' minimum, and dActions the gradient of -value with
	// respect to proposed.
	improve(value float64, dActions []float32) error
}

type qNetwork struct {
	learner
	target *model.Model
	// The critic's inputs, ending in each of those three kinds of action.
	taken, proposed, following []rltools.Tensor
	// value is the critic's latest output, and ahead the target's output for the next observations.
	value, ahead, dy rltools.Tensor
	// dx asks for the gradient of the action only.
	dx   []rltools.Tensor
	loss float64
}

// init builds the agent. Its actor has perAction outputs for each action, and ends in the activation last.
func (p *offPolicy) init(name string, env Environment, o *ReplayOptions, rule rule, perAction int, last rltools.Activation) (err error) {
	if p.Agent, err = newAgent(name, env, &o.Options, 0); err != nil {
		return err
	}
	if p.spec.Choices > 0 {
		return badOption("%s needs continuous actions; use PPO for discrete ones", strings.ToUpper(name))
	}
	actions := p.spec.actions()
	for i := range actions {
		if !p.spec.bounded(i) {
			return badOption("%s needs bounded actions, and action %d is not; give it bounds, or use PPO", strings.ToUpper(name), i)
		}
	}
	p.settings, p.rule = o, rule
	o.BatchSize, o.Updates = cmp.Or(o.BatchSize, 128), cmp.Or(o.Updates, min(1, 16/float64(p.spec.Envs)))
	o.BufferSize = cmp.Or(o.BufferSize, min(1_000_000, max(1, 1<<30/replayRowBytes(p.parts, actions))))
	if err := p.build(perAction*actions, last); err != nil {
		return err
	}
	if p.replay, err = newReplay(p.parts, o.BufferSize, actions); err != nil {
		return fmt.Errorf("a replay buffer of %d steps does not fit; lower buffer_size: %w", o.BufferSize, err)
	}
	p.allocate(perAction * actions)
	return nil
}

func (p *offPolicy) build(outputs int, last rltools.Activation) error {
	o, actorShapes, criticShapes := p.settings, p.parts.shapes(p.actorSees), p.parts.shapes(p.criticSees)
	design, adam := designer{Options: &o.Options}, optim.AdamOptions{LR: o.LR}
	actor, actorErr := design.network("actor", o.Actor.Layer, actorShapes, layers.Dense{Units: outputs, Activation: last})
	critic, err := design.actionValue(p.criticBody(), criticShapes)
	if err := cmp.Or(actorErr, err); err != nil {
		return err
	}
	if p.actor, err = p.learner("actor", actor, actorShapes, adam); err != nil {
		return err
	}
	for i, name := range []string{"critic_0", "critic_1"} {
		t := &p.critics[i]
		if t.learner, err = p.learner(name, critic, append(criticShapes, []int{p.spec.actions()}), adam); err != nil {
			return err
		}
		if t.target, err = p.newTarget(name); err != nil {
			return err
		}
	}
	if p.actor.Recurrent() || p.critics[0].Recurrent() {
		return badOption("%s cannot train recurrent layers; use PPO", strings.ToUpper(p.name))
	}
	return nil
}

// newTarget makes the target network of a learner.
func (p *offPolicy) newTarget(name string) (*model.Model, error) {
	m, err := p.learners[name].To(model.Config{Capability: rltools.CapabilityBackward})
	p.targets[name+"_target"] = m
	return m, err
}

func (p *offPolicy) allocate(outputs int) {
	size, actions := p.settings.BatchSize, p.spec.actions()
	rows := func(width int) rltools.Tensor { return newTensor([]int{size}, width) }
	p.output, p.rows = newTensor([]int{p.spec.Envs}, outputs), memory.Aligned[int](size)
	p.now, p.next = newBatch(p.parts, size), newBatch(p.parts, size)
	p.nowIn, p.nextIn = p.now.inputs(p.actorSees), p.next.inputs(p.actorSees)
	p.taken, p.proposed, p.following = rows(actions), rows(actions), rows(actions)
	p.bonus, p.y, p.dy = rows(1).Float32(), rows(outputs), rows(outputs)
	for i := range p.critics {
		t := &p.critics[i]
		t.taken, t.proposed = append(p.now.inputs(p.criticSees), p.taken), append(p.now.inputs(p.criticSees), p.proposed)
		t.following = append(p.next.inputs(p.criticSees), p.following)
		t.value, t.ahead, t.dy = rows(1), rows(1), rows(1)
		t.dx = append(make([]rltools.Tensor, len(p.criticSees)), rows(actions))
	}
	p.halves = newPair(p, p.critics[0].learner, size)
}

func (p *offPolicy) act() error {
	if p.Steps() < p.settings.Warmup {
		for i := range p.chosen {
			p.chosen[i] = 2*p.random.Float32() - 1
		}
		return nil
	}
	p.seen.take(p.observations, p.width)
	if err := p.actor.Evaluate(p.output, nil, p.inputs...); err != nil {
		return err
	}
	p.rule.explore()
	return p.checkOutput(p.output.Float32())
}

func (p *offPolicy) record() {
	n := p.spec.actions()
	for env, idle := range p.idle {
		if observation := p.row(p.observations, env); !idle {
			p.replay.add(observation, p.chosen[env*n:][:n], p.row(p.reached, env), p.rewards[env], p.terminated[env])
			p.parts.count(observation)
		}
	}
	if beyond := p.Steps() - p.settings.Warmup; beyond > 0 {
		p.owed += p.settings.Updates * float64(min(beyond, p.spec.Envs))
	}
}

func (p *offPolicy) cut() {}

func (p *offPolicy) phase() Phase {
	if p.owed > 1-1e-9 {
		return Updating
	}
	return Acting
}

// train does one update. The actor learns from that many critics, or is not updated if it is 0.
func (p *offPolicy) train(actorCritics int) error {
	p.owed--
	p.parts.merge()
	for i := range p.rows {
		p.rows[i] = p.random.IntN(p.replay.held())
	}
	p.actorCritics = actorCritics
	p.now.gather(p.replay.observations, p.rows)
	gather(p.taken.Float32(), p.replay.actions, p.rows, p.spec.actions())
	if err := p.halves.run((*offPolicy).runNetworks, (*offPolicy).runTarget, (*offPolicy).fit); err != nil {
		return err
	}
	p.progress.Updates++
	p.note("critic_loss", (p.critics[0].loss+p.critics[1].loss)/2)
	if actorCritics == 0 {
		return nil
	}
	value := p.routeGradients()
	if err := p.halves.run((*offPolicy).actionGradient); err != nil {
		return err
	}
	dActions := p.critics[0].dx[len(p.criticSees)].Float32()
	if actorCritics == 2 {
		for i, d := range p.critics[1].dx[len(p.criticSees)].Float32() {
			dActions[i] += d
		}
	}
	return p.rule.improve(value, dActions)
}

// runNetworks runs the actor in half 0. In half 1 the critics evaluate the actions that were taken.
func (p *offPolicy) runNetworks(half int) error {
	if half == 0 {
		p.next.gather(p.replay.next, p.rows)
		return p.rule.propose()
	}
	first, second := &p.critics[0], &p.critics[1]
	return cmp.Or(first.Forward(first.value, &evaluationMode, first.taken...), second.Forward(second.value, &evaluationMode, second.taken...))
}

func (p *offPolicy) runTarget(i int) error {
	t := &p.critics[i]
	return t.target.Evaluate(t.ahead, nil, t.following...)
}

// fit lowers a critic's mean squared distance from r + γ·(min Q' + bonus). It then evaluates the proposed
// actions.
func (p *offPolicy) fit(i int) error {
	t, r, gamma := &p.critics[i], p.replay, float32(p.settings.Gamma)
	first, second, dy := p.critics[0].ahead.Float32(), p.critics[1].ahead.Float32(), t.dy.Float32()
	weight, sum := 1/float32(len(dy)), 0.0
	for k, value := range t.value.Float32() {
		row := p.rows[k]
		miss := value - r.rewards[row] - gamma*r.futures[row]*(min(first[k], second[k])+p.bonus[k])
		dy[k] = 2 * miss * weight
		sum += float64(miss) * float64(miss)
	}
	t.loss = sum * float64(weight)
	if err := t.descend(t.dy); err != nil || p.actorCritics == 0 {
		return err
	}
	if err := t.target.PolyakUpdate(t.Model, 1-p.settings.Tau); err != nil || i >= p.actorCritics {
		return err
	}
	return t.Forward(t.value, &evaluationMode, t.proposed...)
}

// routeGradients sends each row's gradient through the critic with the lower value, and returns the mean of those
// values.
func (p *offPolicy) routeGradients() float64 {
	first, second := p.critics[0].value.Float32(), p.critics[p.actorCritics-1].value.Float32()
	dFirst, dSecond, weight, sum := p.critics[0].dy.Float32(), p.critics[1].dy.Float32(), 1/float32(len(first)), 0.0
	for k, least := range first {
		if dFirst[k], dSecond[k] = -weight, 0; second[k] < least {
			least, dFirst[k], dSecond[k] = second[k], 0, -weight
		}
		sum += float64(least)
	}
	return sum * float64(weight)
}

func (p *offPolicy) actionGradient(i int) error {
	if t := &p.critics[i]; i < p.actorCritics {
		return t.BackwardInput(t.dy, nil, t.dx...)
	}
	return nil
}

func (p *offPolicy) list(c *contents) {
	c.values["owed"] = &p.owed
	p.replay.list(c)
}
