package rl

import (
	"hyperdrone/internal/fault"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
)

// replay is a ring of the latest steps.
type replay struct {
	// Added counts all steps so far.
	Added int `json:"added"`

	size               int
	observations, next *store
	// futures is 0 for a step that terminated its episode, and else 1.
	actions, rewards, futures []float32
}

func replayRowBytes(all parts, actions int) int { return 2*all.storedBytes() + 4*(actions+2) }

func newReplay(all parts, size, actions int) (_ *replay, err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	if err := memory.Check[byte](size * replayRowBytes(all, actions)); err != nil {
		return nil, err
	}
	floats := memory.Aligned[float32]
	return &replay{
		size: size, observations: newStore(all, size), next: newStore(all, size),
		actions: floats(size * actions), rewards: floats(size), futures: floats(size),
	}, nil
}

func (r *replay) held() int { return min(r.Added, r.size) }

func (r *replay) add(observation, action, next []float32, reward float32, terminated bool) {
	row := r.Added % r.size
	r.Added++
	r.observations.put(row, observation)
	r.next.put(row, next)
	copy(r.actions[row*len(action):], action)
	if r.rewards[row], r.futures[row] = reward, 1; terminated {
		r.futures[row] = 0
	}
}

func (r *replay) list(c *contents) {
	c.values["replay"] = r
	r.observations.list(c, "replay_observations", r.held())
	r.next.list(c, "replay_next", r.held())
	for name, array := range map[string][]float32{"actions": r.actions, "rewards": r.rewards, "futures": r.futures} {
		c.arrays["replay_"+name] = array[:len(array)/r.size*r.held()]
	}
}
