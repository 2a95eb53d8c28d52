package rl

import (
	"cmp"
	"slices"

	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
	"hyperdrone/rltools/model"
)

// EvaluateOptions holds Evaluate's settings.
type EvaluateOptions struct {
	Seed uint64
	// Episodes is 20 if left out. An episode that reaches MaxSteps, 100,000 if left out, is an error.
	Episodes, MaxSteps int
	// Keys is the agent's ActorKeys.
	Keys []string
}

// Evaluate runs a float32 policy for some episodes, and returns the total reward of each. It resets the
// environment, so give it one that no agent is using. Each copy runs a fixed share of the episodes, so that
// short ones are not over-represented.
func Evaluate(policy *model.Model, env Environment, o EvaluateOptions) (_ []float64, err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	o.Episodes, o.MaxSteps = cmp.Or(o.Episodes, 20), cmp.Or(o.MaxSteps, 100_000)
	if err := cmp.Or(within("episodes", o.Episodes, 1, widest), within("max_steps", o.MaxSteps, 1, mostSteps)); err != nil {
		return nil, err
	}
	a, err := newAgent("", env, &Options{Seed: o.Seed, ActorKeys: o.Keys, CriticKeys: o.Keys}, 0)
	if err != nil {
		return nil, err
	}
	e := &evaluation{Agent: a, policy: policy, returns: memory.Aligned[float64](o.Episodes), episode: make([]int, a.spec.Envs)}
	if e.state, err = policy.InitialState(a.spec.Envs); err != nil {
		return nil, err
	}
	if shape := policy.OutputShape(); graph.Count(shape) != a.spec.actions() {
		return nil, fault.New(rltools.ErrShape, "the policy gives %v, but the environment takes %d actions", shape, a.spec.actions())
	}
	for i := range e.episode {
		e.episode[i] = i
	}
	for i := range a.parts {
		a.parts[i].Bytes = false // the policy scales them
	}
	e.output = rltools.NewTensor(a.actions, slices.Concat([]int{a.spec.Envs}, policy.OutputShape())...)
	for err = a.reset(); err == nil && slices.Min(e.episode) < o.Episodes; {
		if slices.Max(a.lengths) >= float64(o.MaxSteps) {
			return nil, badOption("an episode has not ended after %d steps; give the environment a time limit", o.MaxSteps)
		}
		err = e.step()
	}
	if err != nil {
		return nil, err
	}
	return e.returns, nil
}

// evaluation reuses an Agent's handling of episodes.
type evaluation struct {
	*Agent
	policy  *model.Model
	state   *model.State
	output  rltools.Tensor
	returns []float64
	// episode is the number of each copy's current episode.
	episode []int
}

func (e *evaluation) step() error {
	e.seen.take(e.observations, e.width)
	if err := e.policy.EvaluateStep(e.output, e.state, &model.PassOptions{Reset: e.first}, e.inputs...); err != nil {
		return err
	}
	if err := e.stepEnvironments(); err != nil {
		return err
	}
	for i, episode := range e.episode {
		if !e.idle[i] && episode < len(e.returns) {
			if e.returns[episode] += float64(e.rewards[i]); e.terminated[i] || e.truncated[i] {
				e.episode[i] += e.spec.Envs
			}
		}
	}
	return e.moveOn()
}
