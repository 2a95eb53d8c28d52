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
	owed   float64
	twins  [2]twin
	halves *pair[*offPolicy]
	// judges is the number of critics that the actor learns from in this update. With none, the targets stay too.
	judges int

	// output is the actor's for the environments.
	output rltools.Tensor
	// rows is the batch's places in the buffer.
	rows          []int
	now, next     *batch
	nowIn, nextIn []rltools.Tensor
	// taken holds the buffer's actions, proposed the actor's present ones, and following those for the next step.
	taken, proposed, following rltools.Tensor
	// bonus adds to the value of the next step.
	bonus []float32
	y, dy rltools.Tensor
}

// rule is the actor's side of an update.
type rule interface {
	// explore turns the output into the agent's chosen.
	explore()
	// propose writes following and bonus and, unless judges is 0, proposed after a forward pass.
	propose() error
	// improve updates the actor, given the mean of the critics' least value and the gradient of its negative by proposed.
	improve(value float64, dActions []float32) error
}

type twin struct {
	learner
	target *model.Model
	// These are its inputs with taken, proposed and following.
	taken, proposed, following []rltools.Tensor
	// value is its latest output, and ahead the target's.
	value, ahead, dy rltools.Tensor
	// dx wants only the action's gradient.
	dx   []rltools.Tensor
	loss float64
}

// init builds an actor with some outputs for each action, which end in an activation.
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
		t := &p.twins[i]
		if t.learner, err = p.learner(name, critic, append(criticShapes, []int{p.spec.actions()}), adam); err != nil {
			return err
		}
		if t.target, err = p.follower(name); err != nil {
			return err
		}
	}
	if p.actor.Recurrent() || p.twins[0].Recurrent() {
		return badOption("%s cannot train recurrent layers; use PPO", strings.ToUpper(p.name))
	}
	return nil
}

// follower makes the target of a learner.
func (p *offPolicy) follower(name string) (*model.Model, error) {
	m, err := p.learners[name].To(model.Config{Capability: rltools.CapabilityBackward})
	p.followers[name+"_target"] = m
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
	for i := range p.twins {
		t := &p.twins[i]
		t.taken, t.proposed = append(p.now.inputs(p.criticSees), p.taken), append(p.now.inputs(p.criticSees), p.proposed)
		t.following = append(p.next.inputs(p.criticSees), p.following)
		t.value, t.ahead, t.dy = rows(1), rows(1), rows(1)
		t.dx = append(make([]rltools.Tensor, len(p.criticSees)), rows(actions))
	}
	p.halves = newPair(p, p.twins[0].learner, size)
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

// train does an update in which the actor learns from some of the critics, or from none.
func (p *offPolicy) train(judges int) error {
	p.owed--
	p.parts.merge()
	for i := range p.rows {
		p.rows[i] = p.random.IntN(p.replay.held())
	}
	p.judges = judges
	p.now.gather(p.replay.observations, p.rows)
	gather(p.taken.Float32(), p.replay.actions, p.rows, p.spec.actions())
	if err := p.halves.run((*offPolicy).look, (*offPolicy).lookAhead, (*offPolicy).fit); err != nil {
		return err
	}
	p.progress.Updates++
	p.note("critic_loss", (p.twins[0].loss+p.twins[1].loss)/2)
	if judges == 0 {
		return nil
	}
	value := p.chooseJudges()
	if err := p.halves.run((*offPolicy).judge); err != nil {
		return err
	}
	dActions := p.twins[0].dx[len(p.criticSees)].Float32()
	if judges == 2 {
		for i, d := range p.twins[1].dx[len(p.criticSees)].Float32() {
			dActions[i] += d
		}
	}
	return p.rule.improve(value, dActions)
}

// look runs the actor, while the critics value the actions that were taken.
func (p *offPolicy) look(half int) error {
	if half == 0 {
		p.next.gather(p.replay.next, p.rows)
		return p.rule.propose()
	}
	first, second := &p.twins[0], &p.twins[1]
	return cmp.Or(first.Forward(first.value, &exact, first.taken...), second.Forward(second.value, &exact, second.taken...))
}

func (p *offPolicy) lookAhead(i int) error {
	t := &p.twins[i]
	return t.target.Evaluate(t.ahead, nil, t.following...)
}

// fit lowers a critic's mean squared distance from r + γ·(min Q' + bonus). It then values the proposed actions.
func (p *offPolicy) fit(i int) error {
	t, r, gamma := &p.twins[i], p.replay, float32(p.settings.Gamma)
	first, second, dy := p.twins[0].ahead.Float32(), p.twins[1].ahead.Float32(), t.dy.Float32()
	weight, sum := 1/float32(len(dy)), 0.0
	for k, value := range t.value.Float32() {
		row := p.rows[k]
		miss := value - r.rewards[row] - gamma*r.futures[row]*(min(first[k], second[k])+p.bonus[k])
		dy[k] = 2 * miss * weight
		sum += float64(miss) * float64(miss)
	}
	t.loss = sum * float64(weight)
	if err := t.descend(t.dy); err != nil || p.judges == 0 {
		return err
	}
	if err := t.target.PolyakUpdate(t.Model, 1-p.settings.Tau); err != nil || i >= p.judges {
		return err
	}
	return t.Forward(t.value, &exact, t.proposed...)
}

// chooseJudges sends each row's gradient through the critic that values it least, and returns the mean of those values.
func (p *offPolicy) chooseJudges() float64 {
	first, second := p.twins[0].value.Float32(), p.twins[p.judges-1].value.Float32()
	dFirst, dSecond, weight, sum := p.twins[0].dy.Float32(), p.twins[1].dy.Float32(), 1/float32(len(first)), 0.0
	for k, least := range first {
		if dFirst[k], dSecond[k] = -weight, 0; second[k] < least {
			least, dFirst[k], dSecond[k] = second[k], 0, -weight
		}
		sum += float64(least)
	}
	return sum * float64(weight)
}

func (p *offPolicy) judge(i int) error {
	if t := &p.twins[i]; i < p.judges {
		return t.BackwardInput(t.dy, nil, t.dx...)
	}
	return nil
}

func (p *offPolicy) list(c *contents) {
	c.values["owed"] = &p.owed
	p.replay.list(c)
}
