// Package rl trains policies by reinforcement learning, with PPO, SAC or TD3.
//
// Make an Agent for an Environment, call Learn or Step, and take its Policy. A run is repeatable for the same
// seed, kind of processor and number of threads.
package rl

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"hyperdrone/internal/fault"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
	"hyperdrone/rltools/model"
	"hyperdrone/rltools/optim"
)

// Phase says what an Agent's next Step does.
type Phase int

const (
	// Resetting begins new episodes in all environments.
	Resetting Phase = iota
	// Acting takes one step in every environment.
	Acting
	// Updating does a part of the training that is due, at most one gradient step.
	Updating
	// Sharing is like Updating, but the caller must first sum Shared over the ranks.
	Sharing
)

// Each use of the seed has a stream of its own.
const (
	weightsStream = iota + 0x726c0000
	noiseStream
	environmentStream
	pendulumStream
)

// algorithm is the part that differs between PPO, SAC and TD3.
type algorithm interface {
	// options returns a copy of the settings, and check validates the agent's own.
	options() any
	check() error
	// settable lists the settings that may change during a run.
	settable() map[string]*float64
	// act writes the next actions to Agent.chosen.
	act() error
	// record stores the transition from Agent.observations to Agent.reached.
	record()
	// cut truncates all episodes at the current observations, as a time limit would.
	cut()
	// phase is never Resetting.
	phase() Phase
	update() error
	// list adds everything that a saved file must hold.
	list(*contents)
}

// Agent learns from an Environment. Make one with NewPPO, NewSAC, NewTD3 or Load. It is not safe for concurrent use.
// It remains usable after an error.
type Agent struct {
	progress  progress
	name      string
	algorithm algorithm
	common    *Options
	env       Environment
	spec      Spec
	width     int
	rank      int
	source    rand.PCG
	random    *rand.Rand

	parts                 parts
	actorSees, criticSees []int
	actor                 learner
	// learners holds the networks that have an optimizer, and targets the target networks.
	learners map[string]learner
	targets  map[string]*model.Model

	// seen holds the scaled observations, and inputs the parts of them that the actor takes.
	seen   *batch
	inputs []rltools.Tensor
	// chosen is the actions as the algorithm sees them, and actions the same in the environment's units.
	chosen, actions []float32
	// observations are the current ones. The environments write only to reached, which is checked
	// before it is copied here.
	observations, reached, rewards []float32
	terminated, truncated          []bool
	// idle marks the environments whose next step only resets them, and first those at the start of an episode.
	idle, first []bool
	// returns and lengths are the totals of the current episodes.
	returns, lengths []float64
}

// progress is the part of an Agent that a file holds as JSON.
type progress struct {
	Steps   int `json:"steps"`
	Updates int `json:"updates"`
	// Running says that observations matches the environments' state, and Acted that the next actions are
	// chosen.
	Running bool `json:"running"`
	Acted   bool `json:"acted"`
	// Tally holds a sum and a count for each figure of the next report.
	Tally map[string][2]float64 `json:"tally"`
}

// newAgent builds what all algorithms need. If memory runs out it panics, for the caller's fault.Recover.
func newAgent(name string, env Environment, o *Options, rank int) (*Agent, error) {
	spec, err := checkedSpec(env)
	if err != nil {
		return nil, err
	}
	*o = o.clone()
	all, seen, err := newParts(&spec, o.Normalize, map[string][]string{"actor": o.ActorKeys, "critic": o.CriticKeys})
	if err != nil {
		return nil, err
	}
	n, floats, flags := spec.Envs, memory.Aligned[float32], memory.Aligned[bool]
	a := &Agent{
		name: name, common: o, env: env, spec: spec, width: spec.width(), rank: rank,
		parts: all, actorSees: seen["actor"], criticSees: seen["critic"], seen: newBatch(all, n),
		learners: map[string]learner{}, targets: map[string]*model.Model{},
		chosen: floats(n * spec.actions()), actions: floats(n * spec.actions()),
		observations: floats(n * spec.width()), reached: floats(n * spec.width()), rewards: floats(n),
		terminated: flags(n), truncated: flags(n), idle: flags(n), first: flags(n),
		returns: memory.Aligned[float64](n), lengths: memory.Aligned[float64](n),
	}
	a.progress.Tally, a.inputs, a.random = map[string][2]float64{}, a.seen.inputs(a.actorSees), rand.New(&a.source)
	a.source.Seed(a.derive(noiseStream, rank), o.Seed)
	return a, nil
}

// derive returns a seed that depends on the agent's and on the path.
func (a *Agent) derive(path ...int) uint64 {
	seed := a.common.Seed
	for _, step := range path {
		seed = rand.NewPCG(seed, uint64(step)).Uint64()
	}
	return seed
}

// learner builds one of the agent's networks. All ranks get the same weights.
func (a *Agent) learner(name string, layer rltools.Layer, shapes [][]int, adam optim.AdamOptions) (learner, error) {
	l, err := newLearner(layer, shapes, a.derive(weightsStream, len(a.learners)), adam)
	if err != nil {
		return l, fmt.Errorf("%s: %w", name, err)
	}
	if a.common.Normalize && slices.ContainsFunc(l.graph().Nodes, isGather) {
		return l, badOption("%s: an Embedding needs the observation's whole numbers as they are; turn normalize off", name)
	}
	a.learners[name] = l
	return l, nil
}

// criticBody returns the description that the critic starts with, or nil.
func (a *Agent) criticBody() rltools.Layer {
	if a.common.Critic.Layer == nil && slices.Equal(a.actorSees, a.criticSees) {
		return a.common.Actor.Layer
	}
	return a.common.Critic.Layer
}

// ready finishes a new agent. A batch that cannot fit or a policy that cannot be built is refused now, before hours of
// training.
func (a *Agent) ready(algorithm algorithm) (*Agent, error) {
	a.algorithm = algorithm
	width := 0
	for _, l := range a.learners {
		width = max(width, slices.Max(l.graph().Widths))
	}
	if err := memory.Check[float32](a.common.BatchSize * width); err != nil {
		return nil, fmt.Errorf("a batch of %d steps does not fit; lower batch_size: %w", a.common.BatchSize, err)
	}
	if _, err := a.Policy(); err != nil {
		return nil, err
	}
	return a, nil
}

// Algorithm returns "ppo", "sac" or "td3".
func (a *Agent) Algorithm() string { return a.name }

// Options returns a PPOOptions, SACOptions or TD3Options, with the sizes that the agent chose.
func (a *Agent) Options() any { return a.algorithm.options() }

// Spec returns the environment's Spec. Do not modify its slices.
func (a *Agent) Spec() Spec { return a.spec }

// Steps returns the number of steps so far, over all environments of this rank.
func (a *Agent) Steps() int { return a.progress.Steps }

// Updates returns the number of gradient steps so far.
func (a *Agent) Updates() int { return a.progress.Updates }

// Phase says what the next Step does.
func (a *Agent) Phase() Phase {
	if phase := a.algorithm.phase(); phase != Acting || a.progress.Running {
		return phase
	}
	return Resetting
}

// Learn takes that many more steps, rounded up to a step of all environments, and does the updates that are due.
// PPO keeps an unfinished rollout, so two calls give the same result as one for their sum.
func (a *Agent) Learn(steps int) error {
	if err := within("steps", steps, 0, math.MaxInt/2); err != nil {
		return err
	}
	for goal := a.Steps() + steps; a.Steps() < goal || a.Phase() >= Updating; {
		if a.Phase() == Sharing {
			return fault.New(rltools.ErrCallOrder, "with several ranks, call Step, and sum Shared whenever the phase is Sharing")
		}
		if err := a.Step(); err != nil {
			return err
		}
	}
	return nil
}

// Step does the next piece of work; see Phase. If the environment returns an error or a NaN, the step is
// discarded and all episodes start again.
func (a *Agent) Step() (err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	switch a.Phase() {
	case Resetting:
		return a.reset()
	case Acting:
		whole := false
		defer func() {
			if !whole {
				a.Restart()
			}
		}()
		err = a.advance()
		whole = err == nil
		return err
	}
	if err = a.algorithm.update(); errors.Is(err, rltools.ErrNotFinite) {
		return fmt.Errorf("training diverged at step %d, and an update was skipped; lower lr, or scale the rewards down: %w", a.Steps(), err)
	}
	return err
}

// Restart ends all episodes as a time limit would, for when the environments' state is unknown.
func (a *Agent) Restart() {
	if a.progress.Running {
		a.algorithm.cut()
	}
	a.progress.Running, a.progress.Acted = false, false
}

func (a *Agent) reset() error {
	a.env.Seed(a.derive(environmentStream, a.rank, a.Steps()) ^ a.random.Uint64())
	if err := a.begin(nil); err != nil {
		return err
	}
	for i := range a.first {
		a.first[i], a.idle[i], a.returns[i], a.lengths[i] = true, false, 0, 0
	}
	a.progress.Running = true
	return nil
}

// begin resets the environments in mask, or all if it is nil, and checks and stores their observations.
func (a *Agent) begin(mask []bool) error {
	if err := a.env.Reset(a.reached, mask); err != nil {
		return err
	}
	if err := a.spec.checkOutcome(a.reached, nil, a.stepNumber()); err != nil {
		return err
	}
	copy(a.observations, a.reached)
	return nil
}

// stepNumber returns the number of each environment's next step, counted from 1.
func (a *Agent) stepNumber() int { return a.Steps()/a.spec.Envs + 1 }

// Actions returns the actions that the next Step will pass to the environment. It is for environments that
// have to be stepped before that call. The phase must be Acting.
func (a *Agent) Actions() (_ []float32, err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	if a.Phase() != Acting {
		return nil, fault.New(rltools.ErrCallOrder, "there are no actions now, since the agent is not about to step the environment")
	}
	if !a.progress.Acted {
		if err := a.algorithm.act(); err != nil {
			return nil, err
		}
		a.spec.inUnits(a.actions, a.chosen)
		a.progress.Acted = true
	}
	return a.actions, nil
}

// checkOutput stops a diverged actor's NaN from reaching the environment and the buffers.
func (a *Agent) checkOutput(output []float32) error {
	for _, x := range output {
		if 0*x != 0 {
			return fault.New(rltools.ErrNotFinite, "the actor gave %v at step %d; lower lr, or check its description", x, a.Steps())
		}
	}
	return nil
}

func (a *Agent) advance() error {
	if _, err := a.Actions(); err != nil {
		return err
	}
	if err := a.stepEnvironments(); err != nil {
		return err
	}
	a.algorithm.record()
	return a.moveOn()
}

func (a *Agent) stepEnvironments() error {
	if err := a.env.Step(a.actions, a.reached, a.rewards, a.terminated, a.truncated); err != nil {
		return err
	}
	if err := a.spec.checkOutcome(a.reached, a.rewards, a.stepNumber()); err != nil {
		return err
	}
	a.progress.Steps += a.spec.Envs
	a.progress.Acted = false
	return nil
}

// moveOn makes the reached observations current, and resets the episodes that have ended.
func (a *Agent) moveOn() error {
	copy(a.observations, a.reached)
	resets := false
	for i, idle := range a.idle {
		ended := !idle && (a.terminated[i] || a.truncated[i])
		if !idle {
			a.returns[i] += float64(a.rewards[i])
			a.lengths[i]++
		}
		if ended {
			a.note("return", a.returns[i])
			a.note("length", a.lengths[i])
			a.returns[i], a.lengths[i] = 0, 0
		}
		if a.spec.ResetsItself {
			a.idle[i], a.first[i] = ended, idle
		} else {
			a.first[i], resets = ended, resets || ended
		}
	}
	if !resets {
		return nil
	}
	return a.begin(a.first)
}

func (a *Agent) row(observations []float32, env int) []float32 {
	return observations[env*a.width:][:a.width]
}

// Shared returns the numbers that the caller must replace with their sum over all ranks, in the phase Sharing.
// The ranks need the same options, except for Rank, and the same number of environments.
func (a *Agent) Shared() []float64 {
	if a.Phase() != Sharing {
		return nil
	}
	return a.algorithm.(*ppo).shared
}

// Set changes "lr", PPO's "clip" or "entropy", or TD3's "noise", as a schedule does.
func (a *Agent) Set(name string, value float64) error {
	settable := a.algorithm.settable()
	setting, ok := settable[name]
	if !ok {
		return badOption("%q cannot change during a run; these can: %s", name, strings.Join(slices.Sorted(maps.Keys(settable)), ", "))
	}
	old := *setting
	*setting = value
	err := a.algorithm.check()
	if err != nil {
		*setting = old
	}
	for _, l := range a.learners {
		err = cmp.Or(err, l.adam.SetLR(a.common.LR))
	}
	return err
}

func (a *Agent) note(name string, value float64) {
	if math.Abs(value) <= math.MaxFloat32 {
		t := a.progress.Tally[name]
		a.progress.Tally[name] = [2]float64{t[0] + value, t[1] + 1}
	}
}

// Report returns statistics since its last call: the number of "episodes" that ended, their mean "return" and
// "length", and the means of the updates' figures, such as "critic_loss". A mean with no samples is left out.
func (a *Agent) Report() map[string]float64 {
	report := map[string]float64{"episodes": a.progress.Tally["length"][1]}
	for name, t := range a.progress.Tally {
		report[name] = t[0] / t[1]
	}
	clear(a.progress.Tally)
	return report
}

func (a *Agent) list(c *contents) {
	c.values["agent"] = &a.progress
	for name, array := range map[string]any{
		"observations": a.observations, "chosen": a.chosen, "actions": a.actions,
		"idle": a.idle, "first": a.first, "returns": a.returns, "lengths": a.lengths,
	} {
		c.arrays[name] = array
	}
	for i, p := range a.parts {
		if p.moments != nil {
			p.moments.list(c, i)
		}
	}
	a.algorithm.list(c)
}
