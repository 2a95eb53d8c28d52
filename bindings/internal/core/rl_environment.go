package core

import (
	"cmp"

	"hyperdrone/bindings/internal/bridge"
	"hyperdrone/rltools/model"
	"hyperdrone/rltools/rl"
)

// relay stands in for an environment that Python steps. Python fills the buffers before the agent's Step,
// and keeps them for as long as the agent's handle.
type relay struct {
	Shape      rl.Spec `json:"spec"`
	Actions    lent    `json:"actions"`
	Reached    lent    `json:"reached"`
	First      lent    `json:"first"` // the rows of the episodes that have just begun
	Rewards    lent    `json:"rewards"`
	Terminated lent    `json:"terminated"`
	Truncated  lent    `json:"truncated"`
}

func (r *relay) Spec() rl.Spec { return r.Shape }

// Seed does nothing: Python has reset its environments by the time that it is called.
func (*relay) Seed(uint64) {}

func (r *relay) Reset(observations []float32, mask []bool) error {
	first, width := r.First.float32s(), len(observations)/r.Shape.Envs
	for i := range r.Shape.Envs {
		if mask == nil || mask[i] {
			copy(observations[i*width:(i+1)*width], first[i*width:])
		}
	}
	return nil
}

func (r *relay) Step(_, observations, rewards []float32, terminated, truncated []bool) error {
	copy(observations, r.Reached.float32s())
	copy(rewards, r.Rewards.float32s())
	copy(terminated, r.Terminated.bools())
	copy(truncated, r.Truncated.bools())
	return nil
}

// move is withLock for a call that steps or resets an environment.
func move[T any](handle int64, f func(T) (bool, error)) (bool, error) {
	return with(handle, func(e *bridge.Exclusive) (bool, error) {
		e.Lock()
		defer e.Unlock()
		e.Moves++
		return f(e.Object.(T))
	})
}

// limited measures the first episodes of some rows, and cuts them at a limit.
type limited struct {
	rl.Environment
	limit   int64
	lengths []int64
	ended   []bool
	cut     bool
}

func (l *limited) Step(actions, observations, rewards []float32, terminated, truncated []bool) error {
	err := l.Environment.Step(actions, observations, rewards, terminated, truncated)
	for i, ended := range l.ended {
		if ended {
			continue
		}
		if l.lengths[i]++; l.lengths[i] == l.limit && !terminated[i] && !truncated[i] {
			truncated[i], l.cut = true, true
		}
		l.ended[i] = terminated[i] || truncated[i]
	}
	return err
}

// PlayEpisodes writes the returns and the lengths of one episode in each of an environment's first rows.
// It reports whether the limit truncated one.
func PlayEpisodes(handle, policy int64, request string) (bool, error) {
	return move(handle, func(env rl.Environment) (bool, error) {
		var r struct {
			Seed    uint64 `json:"seed"`
			Limit   int64  `json:"limit"`
			Returns lent   `json:"returns"`
			Lengths lent   `json:"lengths"`
		}
		m, err := bridge.Get[*model.Model](policy)
		if err := cmp.Or(err, decode(request, &r)); err != nil {
			return false, err
		}
		n := int64(r.Returns.Size / 8)
		l := &limited{Environment: env, limit: r.Limit, lengths: at[int64](int64(r.Lengths.Address), n), ended: make([]bool, n)}
		clear(l.lengths) // A call that a signal stopped may be repeated.
		returns, err := rl.Evaluate(m, l, rl.EvaluateOptions{Seed: r.Seed, Episodes: int(n), MaxSteps: int(r.Limit) + 1})
		copy(at[float64](int64(r.Returns.Address), n), returns)
		return l.cut, err
	})
}

// NewPendulum makes n pendulums.
func NewPendulum(into, n int64) (_ bool, err error) {
	defer bridge.Guard(&err)
	p, err := rl.NewPendulum(int(n))
	if err == nil {
		holdExclusive(into, "a Pendulum environment", p)
	}
	return true, err
}

// simulator is a batch of pendulums or drones. The calls on it take the addresses of arrays with n rows,
// and the widths of those rows.
type simulator interface {
	Seed(seed uint64)
	Reset(observations []float32, mask []bool) error
	Step(actions, observations, rewards []float32, terminated, truncated []bool) error
	States(dst []float64) error
	SetStates(states []float64, observations []float32) error
}

// ResetSimulator starts episodes: those of the mask, or all from the states. Either address may be 0.
func ResetSimulator(handle, n, stateSize, width int64, reseed bool, seed uint64, mask, states, observations int64) (bool, error) {
	return move(handle, func(s simulator) (bool, error) {
		if reseed {
			s.Seed(seed)
		}
		seen := at[float32](observations, n*width)
		if states != 0 {
			return true, s.SetStates(at[float64](states, n*stateSize), seen)
		}
		return true, s.Reset(seen, at[bool](mask, n))
	})
}

// StepSimulator advances every row.
func StepSimulator(handle, n, actionSize, width, actions, observations, rewards, terminated, truncated int64) (bool, error) {
	return move(handle, func(s simulator) (bool, error) {
		return true, s.Step(at[float32](actions, n*actionSize), at[float32](observations, n*width),
			at[float32](rewards, n), at[bool](terminated, n), at[bool](truncated, n))
	})
}

// SimulatorStates writes the states.
func SimulatorStates(handle, n, stateSize, states int64) (bool, error) {
	return withLock(handle, func(s simulator) (bool, error) { return true, s.States(at[float64](states, n*stateSize)) })
}
