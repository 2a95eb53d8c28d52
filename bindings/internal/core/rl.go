package core

import (
	"encoding/json"
	"runtime"
	"time"

	"hyperdrone/bindings/internal/bridge"
	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/rl"
)

// learner is an agent with its environment, which is either in Go or behind a relay.
type learner struct {
	*rl.Agent
	native *bridge.Exclusive
	relay  *relay
	// moves is the native environment's Moves after this agent last used it.
	moves int
	// asked is set while the agent waits for Python to reset or step the environment.
	asked bool
	// began is when Python last called from its outer loop, and yielded is the time from then to the last
	// yield.
	began   time.Time
	yielded time.Duration
}

// use is withLock for an agent. It also locks the environment, and restarts the episodes if
// something else has stepped or reset it.
func use[R any](handle int64, f func(*learner) (R, error)) (R, error) {
	return withLock(handle, func(l *learner) (R, error) {
		if l.native != nil {
			l.native.Lock()
			defer l.native.Unlock()
			if l.moves != l.native.Moves {
				l.Restart()
			}
		}
		return f(l)
	})
}

// claim tells other agents that this one has stepped or reset the environment.
func (l *learner) claim() {
	if l.native != nil {
		l.native.Moves++
		l.moves = l.native.Moves
	}
}

// newLearner holds the agent that build makes for the environment behind a handle, or else for the relay.
func newLearner(into, env int64, r *relay, loads bool, build func(rl.Environment) (*rl.Agent, error)) (_ bool, err error) {
	l, environment := &learner{relay: r}, rl.Environment(r)
	if r == nil {
		if l.native, err = bridge.Get[*bridge.Exclusive](env); err != nil {
			return false, err
		}
		l.native.Lock()
		defer l.native.Unlock()
		environment = l.native.Object.(rl.Environment)
	}
	if l.Agent, err = build(environment); err == nil {
		if loads { // which sets the environment's state
			l.claim()
		}
		holdExclusive(into, "an agent", l)
	}
	return true, err
}

func withOptions[O any](build func(rl.Environment, O) (*rl.Agent, error), options O, changes []byte) func(rl.Environment) (*rl.Agent, error) {
	return func(env rl.Environment) (*rl.Agent, error) {
		if err := decode(string(changes), &options); err != nil {
			return nil, err
		}
		return build(env, options)
	}
}

// NewAgent makes an agent for the environment behind env, or if that is 0, for the request's relay.
func NewAgent(into, env int64, request string) (_ bool, err error) {
	defer bridge.Guard(&err)
	var r struct {
		Relay     *relay          `json:"relay"`
		Algorithm string          `json:"algorithm"`
		Options   json.RawMessage `json:"options"`
	}
	if err := decode(request, &r); err != nil {
		return false, err
	}
	switch r.Algorithm {
	case "ppo":
		return newLearner(into, env, r.Relay, false, withOptions(rl.NewPPO, rl.DefaultPPOOptions(), r.Options))
	case "sac":
		return newLearner(into, env, r.Relay, false, withOptions(rl.NewSAC, rl.DefaultSACOptions(), r.Options))
	case "td3":
		return newLearner(into, env, r.Relay, false, withOptions(rl.NewTD3, rl.DefaultTD3Options(), r.Options))
	}
	return false, fault.New(rltools.ErrArgument, "unknown algorithm %q", r.Algorithm)
}

// LoadAgent is NewAgent from a file.
func LoadAgent(into, env int64, request string) (_ bool, err error) {
	defer bridge.Guard(&err)
	var r struct {
		Relay *relay `json:"relay"`
		Path  []byte `json:"path"`
	}
	if err := decode(request, &r); err != nil {
		return false, err
	}
	return newLearner(into, env, r.Relay, true, func(e rl.Environment) (*rl.Agent, error) { return rl.Load(string(r.Path), e) })
}

// SaveAgent saves a run, with extra zip members from Python.
func SaveAgent(handle int64, request string) (bool, error) {
	return use(handle, func(l *learner) (bool, error) {
		var r struct {
			Path   []byte          `json:"path"`
			Extras map[string]lent `json:"extras"`
		}
		if err := decode(request, &r); err != nil {
			return false, err
		}
		extras := map[string][]byte{}
		for name, data := range r.Extras {
			extras[name] = data.bytes()
		}
		return true, l.Save(string(r.Path), extras)
	})
}

// Why AdvanceAgent returns. rl/_learner.py has the same numbers.
const (
	wantsStep = iota
	wantsReset
	wantsSum
	paused
	arrived
)

const (
	// longestCall keeps Ctrl-C and the progress bar responsive.
	longestCall = 50 * time.Millisecond
	// Go's monitor thread takes the processor from a caller that has not yielded for 10 ms, and then wakes 50 times.
	longestTurn = 8 * time.Millisecond
)

// AdvanceAgent learns until the agent has taken that many steps and no update is due, or until it needs Python.
// answered says that Python has done the step or the reset that the last call wanted.
func AdvanceAgent(handle, until int64, answered bool) (int64, error) {
	return use(handle, func(l *learner) (int64, error) { return l.advance(int(until), answered) })
}

func (l *learner) advance(until int, answered bool) (int64, error) {
	if !answered {
		l.began, l.yielded = time.Now(), -longestTurn
		l.claim()
	}
	if l.asked {
		l.asked = false
		if !answered { // An exception came between, so some environments may have moved.
			l.Restart()
		} else if err := l.Step(); err != nil {
			return 0, err
		}
	}
	for {
		phase, elapsed := l.Phase(), time.Since(l.began)
		switch {
		case phase == rl.Sharing:
			return wantsSum, nil
		case phase == rl.Acting && l.Steps() >= until:
			return arrived, nil
		case elapsed > longestCall:
			return paused, nil
		case l.relay != nil && phase == rl.Resetting:
			l.asked = true
			return wantsReset, nil
		case l.relay != nil && phase == rl.Acting:
			if elapsed >= l.yielded+longestTurn {
				l.yielded = elapsed
				runtime.Gosched()
			}
			actions, err := l.Actions()
			copy(l.relay.Actions.float32s(), actions)
			l.asked = err == nil
			return wantsStep, err
		}
		if err := l.Step(); err != nil {
			return 0, err
		}
	}
}

// RestartAgent ends the episodes, after something else has stepped or reset a relay's environments.
func RestartAgent(handle int64) (bool, error) {
	return use(handle, func(l *learner) (bool, error) { l.Restart(); return true, nil })
}

// ReadShared writes what fits of the numbers that the ranks must sum, and returns their count.
func ReadShared(handle, address, count int64) (int64, error) {
	return use(handle, func(l *learner) (int64, error) {
		copy(at[float64](address, count), l.Shared())
		return int64(len(l.Shared())), nil
	})
}

// WriteShared gives the agent the sums of those numbers, and takes its next step.
func WriteShared(handle, address, count int64) (bool, error) {
	return use(handle, func(l *learner) (bool, error) {
		copy(l.Shared(), at[float64](address, count))
		return true, l.Step()
	})
}

// AgentSteps returns the steps of the environment so far.
func AgentSteps(handle int64) (int64, error) {
	return use(handle, func(l *learner) (int64, error) { return int64(l.Steps()), nil })
}

// AgentUpdates returns the gradient updates so far.
func AgentUpdates(handle int64) (int64, error) {
	return use(handle, func(l *learner) (int64, error) { return int64(l.Updates()), nil })
}

// DescribeAgent returns the algorithm, its options and the environment's spaces.
func DescribeAgent(handle int64) (string, error) {
	return use(handle, func(l *learner) (string, error) {
		return encode(map[string]any{"algorithm": l.Algorithm(), "options": l.Options(), "spec": l.Spec()})
	})
}

// SetAgent changes a setting.
func SetAgent(handle int64, name string, value float64) (bool, error) {
	return use(handle, func(l *learner) (bool, error) { return true, l.Set(name, value) })
}

// AgentReport returns the statistics since the last report.
func AgentReport(handle int64) (string, error) {
	return use(handle, func(l *learner) (string, error) { return encode(l.Report()) })
}

// AgentPolicy copies an agent's policy.
func AgentPolicy(into, handle int64) (bool, error) {
	return use(handle, func(l *learner) (bool, error) { return hold(into, 0)(l.Policy()) })
}
