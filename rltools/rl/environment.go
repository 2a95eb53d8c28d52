package rl

import (
	"fmt"
	"math"
	"slices"

	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// Environment is a batch of copies of a task. Arrays hold a row for each copy.
//
// If it is also an encoding.BinaryMarshaler and BinaryUnmarshaler, a saved run resumes bit for bit.
// Otherwise its episodes start again.
type Environment interface {
	Spec() Spec
	// Seed seeds all random draws from now on.
	Seed(seed uint64)
	// Reset begins an episode where mask is set, or everywhere if it is nil, and writes those rows.
	Reset(observations []float32, mask []bool) error
	// Step writes the observations that the actions lead to, even where an episode ends. A terminated episode has
	// no further rewards. A truncated one was only cut short, as by a time limit, so the agent estimates its
	// remaining return.
	Step(actions, observations, rewards []float32, terminated, truncated []bool) error
}

// Spec describes an Environment.
type Spec struct {
	// Envs is the number of copies.
	Envs int `json:"envs"`
	// Observations lists the parts of a row, which are flattened and joined.
	Observations []Observation `json:"observations"`
	// Low and High bound continuous actions. A bound beyond ±1e30 means unbounded.
	Low  []float32 `json:"low"`
	High []float32 `json:"high"`
	// ActionShape, which is optional, is the shape of the policy's output.
	ActionShape []int `json:"action_shape"`
	// Choices, given instead of bounds, makes the action discrete: one of that many integers,
	// starting at FirstChoice.
	Choices     int `json:"choices"`
	FirstChoice int `json:"first_choice"`
	// ResetsItself says that the step after an episode's last begins the next, and ignores its action.
	// Reset then never gets a mask.
	ResetsItself bool `json:"resets_itself"`
	// Metadata, which is optional, is copied to the policy.
	Metadata rltools.Metadata `json:"metadata"`
}

// Observation describes one part of an environment's observation. A part with three axes is an image.
type Observation struct {
	// Name is its key. It may be empty if there is only one part.
	Name  string `json:"name"`
	Shape []int  `json:"shape"`
	// Bytes says that it holds whole numbers from 0 to 255. They are stored as bytes, and divided by 255.
	Bytes bool `json:"bytes"`
}

func (o *Observation) width() int  { return graph.Count(o.Shape) }
func (o *Observation) image() bool { return len(o.Shape) == 3 }

const (
	mostEnvs = 1 << 20
	// widest limits the length of a row, and the size of a discrete action.
	widest    = 1 << 24
	unbounded = 1e30
	// largestValue bounds observations and rewards. The gradient from a larger one could overflow, and a replay
	// buffer would keep it.
	largestValue = 1e12
)

func (s *Spec) width() (width int) {
	for i := range s.Observations {
		width += s.Observations[i].width()
	}
	return width
}

func (s *Spec) actions() int { return max(len(s.Low), 1) }

func (s *Spec) bounded(action int) bool {
	return s.Low[action] > -unbounded && s.High[action] < unbounded
}

// checkedSpec returns a copy that the environment cannot change.
func checkedSpec(env Environment) (Spec, error) {
	if env == nil {
		return Spec{}, badOption("expected an environment, got nil")
	}
	s := env.Spec()
	s.Observations, s.ActionShape = slices.Clone(s.Observations), slices.Clone(s.ActionShape)
	s.Low, s.High = slices.Clone(s.Low), slices.Clone(s.High)
	names := map[string]bool{}
	for i, o := range s.Observations {
		if !usableShape(o.Shape) {
			return s, badOption("observation %q: expected a shape of 1 to %d numbers, got %v", o.Name, widest, o.Shape)
		}
		if names[o.Name] || o.Name == "" && len(s.Observations) > 1 {
			return s, badOption("each part of the observation needs a name of its own, but one has %q", o.Name)
		}
		names[o.Name], s.Observations[i].Shape = true, slices.Clone(o.Shape)
	}
	switch {
	case s.Envs < 1 || s.Envs > mostEnvs:
		return s, badOption("expected 1 to %d environments, got %d", mostEnvs, s.Envs)
	case len(s.Observations) == 0 || s.width() > widest:
		return s, badOption("expected an observation of 1 to %d numbers, got %d", widest, s.width())
	case (s.Choices == 0) == (len(s.Low) == 0) || len(s.Low) != len(s.High):
		return s, badOption("expected a low and a high bound for each action, or else a number of choices")
	case s.Choices < 0 || s.Choices > widest || s.FirstChoice < -widest || s.FirstChoice > widest-s.Choices:
		return s, badOption("expected choices within ±%d, got %d from %d on", widest, s.Choices, s.FirstChoice)
	case len(s.ActionShape) > 0 && (!usableShape(s.ActionShape) || graph.Count(s.ActionShape) != s.actions()):
		return s, badOption("the action's shape %v does not hold its %d numbers", s.ActionShape, s.actions())
	}
	for i := range s.Low {
		if !(s.Low[i] <= s.High[i] && s.Low[i] < unbounded && s.High[i] > -unbounded) {
			return s, badOption("action %d: expected bounds from low to high, got %v to %v", i, s.Low[i], s.High[i])
		}
		s.Low[i], s.High[i] = max(s.Low[i], -math.MaxFloat32), min(s.High[i], math.MaxFloat32)
	}
	return s, nil
}

func usableShape(shape []int) bool {
	count := 1
	for _, size := range shape {
		if size < 1 || size > widest/count {
			return false
		}
		count *= size
	}
	return len(shape) > 0
}

// checkOutcome refuses observations and rewards that would ruin training. step counts from 1; rewards is nil for a reset.
func (s *Spec) checkOutcome(observations, rewards []float32, step int) error {
	refuse := func(env int, what string, value float32, expected string) error {
		when := "at"
		if rewards == nil {
			when = "in the reset before"
		}
		return fault.New(rltools.ErrNotFinite, "environment %d gave %s of %v %s its step %d; expected %s", env, what, value, when, step, expected)
	}
	const usable = "a finite number within ±1e12"
	for env := range s.Envs {
		for p := range s.Observations {
			part := &s.Observations[p]
			values := observations[:part.width()]
			for i, x := range values {
				if !(x >= -largestValue && x <= largestValue) {
					return refuse(env, part.element(i), x, usable)
				}
				if part.Bytes && x != float32(byte(x)) {
					return refuse(env, part.element(i), x, "a whole number from 0 to 255")
				}
			}
			observations = observations[len(values):]
		}
	}
	for env, r := range rewards {
		if !(r >= -largestValue && r <= largestValue) {
			return refuse(env, "a reward", r, usable)
		}
	}
	return nil
}

func (o *Observation) element(i int) string {
	if o.Name == "" {
		return fmt.Sprintf("an observation (element %d)", i)
	}
	return fmt.Sprintf("an observation (%q, element %d)", o.Name, i)
}

// actionScale returns the scale and shift that map an action from ±1 to its bounds. An action without both bounds is
// only shifted, so that 0 is within them: a new agent whose every action was clipped could not learn.
func (s *Spec) actionScale(action int) (scale, shift float32) {
	low, high := s.Low[action], s.High[action]
	if !s.bounded(action) {
		return 1, min(max(0, low), high)
	}
	return (high - low) / 2, (high + low) / 2
}

// inUnits turns the agent's actions into the environment's.
func (s *Spec) inUnits(dst, actions []float32) {
	if s.Choices > 0 {
		for i, choice := range actions {
			dst[i] = choice + float32(s.FirstChoice)
		}
	}
	for j := range s.Low {
		scale, shift := s.actionScale(j)
		for i := j; i < len(actions); i += len(s.Low) {
			dst[i] = min(max(actions[i]*scale+shift, s.Low[j]), s.High[j])
		}
	}
}
