package rl

import (
	"hyperdrone/internal/engine"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools/model"
)

// The flags of a step in a rollout. Saved files hold these values.
const (
	// stepFirst begins an episode.
	stepFirst byte = 1 << iota
	// stepIdle only reset its environment, and is not learned from.
	stepIdle
	stepTerminated
	// stepCut was truncated or ends the rollout, so the value of its final observation replaces the
	// rest of the return.
	stepCut
)

// rollout is the steps of one iteration of PPO, by time and then by environment.
type rollout struct {
	envs, steps int
	// final holds the observation after a step, if the step is cut.
	observations, final *store
	flags               []byte
	// logProbs leave out the normal distribution's constant term.
	actions, logProbs, rewards []float32
	// advantages holds the values of final until estimate has run.
	values, advantages []float32
}

func newRollout(all parts, envs, steps, actions int) rollout {
	rows, floats := envs*steps, memory.Aligned[float32]
	return rollout{
		envs: envs, steps: steps, observations: newStore(all, rows), final: newStore(all, rows), flags: memory.Aligned[byte](rows),
		actions: floats(rows * actions), logProbs: floats(rows), rewards: floats(rows), values: floats(rows), advantages: floats(rows),
	}
}

// estimate works out the generalised advantages.
func (r *rollout) estimate(gamma, lambda, rewardScale float32) {
	for row := len(r.flags) - 1; row >= 0; row-- {
		var future float32
		switch flags := r.flags[row]; {
		case flags&(stepTerminated|stepIdle) != 0:
		case flags&stepCut != 0:
			future = r.advantages[row]
		default:
			future = r.values[row+r.envs] + lambda*r.advantages[row+r.envs]
		}
		r.advantages[row] = r.rewards[row]*rewardScale + gamma*future - r.values[row]
	}
}

// list adds the first steps to a file's contents.
func (r *rollout) list(c *contents, steps int) {
	rows := steps * r.envs
	r.observations.list(c, "rollout_observations", rows)
	r.final.list(c, "rollout_final", rows)
	c.arrays["rollout_flags"] = r.flags[:rows]
	for name, array := range map[string][]float32{
		"actions": r.actions, "log_probs": r.logProbs, "rewards": r.rewards, "values": r.values, "advantages": r.advantages,
	} {
		c.arrays["rollout_"+name] = array[:len(array)/r.steps*steps]
	}
}

// recurrentStates holds a recurrent network's states. For other networks it does nothing.
type recurrentStates struct {
	// live is the state for the environments, and replayed the state for a batch of sequences.
	live, replayed *model.State
	// starts holds the state before each sequence of a rollout, in rows of size.
	starts []float32
	size   int
}

func newRecurrentStates(m *model.Model, envs, sequences, batch int) (r recurrentStates, err error) {
	if !m.Recurrent() {
		return r, nil
	}
	if r.live, err = m.InitialState(envs); err != nil {
		return r, err
	}
	r.size = (*engine.State)(r.live).RowSize()
	r.starts = memory.Aligned[float32](sequences * r.size)
	r.replayed, err = m.InitialState(batch)
	return r, err
}

// read copies the live states.
func (r *recurrentStates) read(dst []float32) {
	for env := 0; r.live != nil && env < r.live.Batch(); env++ {
		(*engine.State)(r.live).ReadRow(env, dst[env*r.size:])
	}
}

func (r *recurrentStates) write(src []float32) {
	for env := 0; r.live != nil && env < r.live.Batch(); env++ {
		(*engine.State)(r.live).WriteRow(env, src[env*r.size:])
	}
}

// mark keeps the live states as the starts of the sequences from first on.
func (r *recurrentStates) mark(first int) { r.read(r.starts[first*r.size:]) }

// replay returns the state before some sequences, or nil.
func (r *recurrentStates) replay(sequences []int) *model.State {
	for row := 0; r.live != nil && row < len(sequences); row++ {
		(*engine.State)(r.replayed).WriteRow(row, r.starts[sequences[row]*r.size:])
	}
	return r.replayed
}

func (r *recurrentStates) list(c *contents, name string) {
	if r.live == nil {
		return
	}
	live := memory.Aligned[float32](r.live.Batch() * r.size)
	r.read(live)
	c.arrays[name+"_state"], c.arrays[name+"_starts"] = live, r.starts
	c.afterLoading = append(c.afterLoading, func() { r.write(live) })
}
