package flight

import (
	"cmp"
	"math"

	"hyperdrone/rltools"
	"hyperdrone/rltools/model"
)

// gradientLimit bounds the norm of the gradient of a drone's state, so that a tumbling drone does not dominate the
// others.
const gradientLimit = 60

// shard is the drones that one thread trains, with its own copy of the policy.
type shard struct {
	world *world
	// policy is a copy of source.
	source, policy *model.Model
	unroll         *model.Unroll
	window         int
	// x and y are a step's observations and actions, or in the backward pass their gradients.
	x, y rltools.Tensor
	// begun marks the drones whose flights begin with the next window.
	begun []bool

	// Totals for the last window.
	cost, distance float64
	lost           int
	err            error
}

type shards []*shard

// Run implements parallel.Task.
func (s *shards) Run(i int) { (*s)[i].err = (*s)[i].fly() }

func newShard(from *setting, source *model.Model, first, drones, window int) (*shard, error) {
	w, err := newWorld(from, drones, window)
	if err != nil {
		return nil, err
	}
	policy, err := source.To(source.Config())
	if err != nil {
		return nil, err
	}
	state, err := policy.InitialState(drones)
	if err != nil {
		return nil, err
	}
	s := &shard{
		world: w, source: source, policy: policy, window: window, begun: make([]bool, drones),
		x: rltools.Zeros[float32](drones, Observations), y: rltools.Zeros[float32](drones, Actions),
	}
	w.seed(from.Seed, first)
	for i := range drones {
		w.begin(i, nil)
	}
	s.unroll, err = policy.Unroll(state)
	return s, err
}

// fly flies a window, and leaves the gradient of its summed cost in the policy.
func (s *shard) fly() error {
	w, x, y := s.world, s.x.Float32(), s.y.Float32()
	s.cost, s.distance, s.lost = 0, 0, 0
	if err := cmp.Or(s.unroll.Finish(), s.policy.CopyFrom(s.source), s.policy.ZeroGradient()); err != nil {
		return err
	}
	options := model.PassOptions{Reset: s.begun}
	for range s.window {
		w.Observe(x)
		if err := s.unroll.Forward(s.y, &options, s.x); err != nil {
			return err
		}
		w.step(y)
		options.Reset = nil
		if cost := w.Cost(); finite(cost) {
			s.cost += cost
		}
	}
	w.TurnBack(gradientLimit, true)
	for range s.window {
		w.StepBackward(y)
		if err := s.unroll.Backward(s.y, nil, s.x); err != nil {
			return err
		}
		w.ObserveBackward(x)
	}

	ending := -math.Expm1(-float64(s.window) * dt / w.Seconds)
	for i := range s.begun {
		_, distance, alive := w.Outcome(i)
		if !alive {
			s.lost, distance = s.lost+1, reach
		}
		s.distance += distance
		if s.begun[i] = w.flights[i].chance(ending) || w.flights[i].brief || !alive; s.begun[i] {
			w.begin(i, nil)
		}
	}
	return nil
}

func finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }
