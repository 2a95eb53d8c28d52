package flight

import (
	"cmp"
	"errors"

	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/parallel"
	"hyperdrone/internal/subnormal"
	"hyperdrone/rltools"
	"hyperdrone/rltools/flight/internal/sim"
	"hyperdrone/rltools/model"
)

// TrainOptions holds a training run's settings. Start from DefaultTrainOptions or DefaultPX4Options.
// Iterations, Drones, Window and LR take their defaults if left at 0.
type TrainOptions struct {
	Options
	// Network maps 22 scaled observations to 4 numbers, which are shifted and squashed into the actions.
	// nil is a GRU of 32, a dense layer of 24 with ELU, and one of 4.
	Network rltools.Layer `json:"-"`
	// From is a policy to continue training, instead of a new Network. It is copied.
	From *model.Model `json:"-"`
	// In each of the Iterations, Drones fly for a Window of steps, and the policy is updated once.
	Iterations int `json:"iterations"`
	Drones     int `json:"drones"`
	Window     int `json:"window"`
	// LR is the learning rate at its peak.
	LR float64 `json:"lr"`

	// px4 is private so that it always comes with the costs and tasks that suit it.
	px4 bool
}

// DefaultTrainOptions returns the settings that need no tuning.
func DefaultTrainOptions() TrainOptions {
	o := TrainOptions{Options: DefaultOptions()}
	o.Seconds = 4 // A flight's first moments, in which the policy does not know its drone, need the most practice.
	return o
}

// DefaultPX4Options returns the settings for the network that PX4's mc_raptor has compiled in, which replaces Network:
// a dense layer of 16 with ReLU, a GRU of 16 and a dense layer of 4. Code that runs it must clamp its actions to ±1,
// as PX4 does.
func DefaultPX4Options() TrainOptions {
	o := DefaultTrainOptions()
	o.px4 = true
	// Such a small network must give up some accuracy on curves to recover as reliably.
	o.Costs.Rates, o.Costs.Sinking, o.Costs.Straying = 0.07, 3, 0
	o.Tasks.Dive, o.Tasks.Curves = 0, 0.35
	return o
}

func (o *TrainOptions) complete(a Airframe) error {
	iterations, rate := 600, 0.028
	if a.Any {
		iterations = 2500
	}
	if o.px4 {
		iterations, rate = 3*iterations, 0.02 // So small a network learns more slowly.
	}
	if o.From != nil {
		rate /= 5 // or it would first forget what it knows
	}
	o.Iterations, o.Drones, o.Window, o.LR = cmp.Or(o.Iterations, iterations), cmp.Or(o.Drones, 64), cmp.Or(o.Window, 128), cmp.Or(o.LR, rate)
	const mostDrones, longestWindow, mostSamples = 1 << 16, 1000, 1 << 20
	switch {
	case o.Iterations < 1:
		return badOption("iterations: expected a positive number, got %d", o.Iterations)
	case o.Drones < 1 || o.Drones > mostDrones:
		return badOption("drones: expected 1 to %d, got %d", mostDrones, o.Drones)
	case o.Window < 8 || o.Window > longestWindow:
		return badOption("window: expected 8 to %d steps, got %d", longestWindow, o.Window)
	case o.Drones*o.Window > mostSamples:
		return badOption("drones times window: expected at most %d, got %d", mostSamples, o.Drones*o.Window)
	case !(o.LR > 0 && o.LR <= 1):
		return badOption("lr: expected a number above 0 and at most 1, got %v", o.LR)
	case o.Costs == Costs{}:
		return badOption("costs: all are 0, so there is nothing to learn")
	case o.Network != nil && o.From != nil:
		return badOption("give a network or a policy to continue from, not both")
	case o.px4 && o.Network != nil:
		return badOption("px4 has a network of its own; leave out network")
	case o.px4:
		return checkPX4Rotors(a)
	}
	return nil
}

// Trainer trains a flight policy. In each iteration the drones fly a window of steps, their cost is
// backpropagated through the simulator and the policy, and they fly on with the updated policy. It is not safe
// for concurrent use.
//
// The result depends only on the settings, the kind of processor and the number of threads.
type Trainer struct {
	options   TrainOptions
	airframe  Airframe
	policy    *model.Model
	shards    shards
	optimizer *soap
	// skipped counts the consecutive iterations, up to now, whose gradient was not finite.
	iteration, skipped int
}

// NewTrainer prepares a run.
func NewTrainer(a Airframe, o TrainOptions) (*Trainer, error) {
	incomplete := o.complete(a)
	s, err := newSetting(a, o.Options)
	if err := cmp.Or(err, incomplete); err != nil {
		return nil, err
	}
	policy, err := o.newPolicy(a)
	if err != nil {
		return nil, err
	}
	for _, op := range operations(policy) {
		if op, is := op.(graph.Normalize); is && op.Norm == graph.BatchNorm {
			return nil, badOption("a flight policy cannot be trained with batch norm, since a real drone runs it on a batch of one; use LayerNorm")
		}
	}
	o.Network, o.From = nil, nil
	t := &Trainer{options: o, airframe: a, policy: policy}
	blocks := (o.Drones + sim.Lanes - 1) / sim.Lanes
	count := min(parallel.Threads(), blocks)
	for i := range count {
		first, end := i*blocks/count*sim.Lanes, min((i+1)*blocks/count*sim.Lanes, o.Drones)
		part, err := newShard(s, policy, first, end-first, o.Window)
		if err != nil {
			return nil, err
		}
		t.shards = append(t.shards, part)
	}
	// Weight decay keeps the recurrence stable even without feedback from a drone. Without it, rounding errors
	// grow when a flight's observations are replayed, as the checks of an export do. A short run needs more of
	// it.
	decay := float32(0.07)
	if o.Iterations < 2000 {
		decay = 0.4
	}
	t.optimizer, err = newSOAP(policy, decay)
	return t, err
}

// Progress describes an iteration.
type Progress struct {
	// Iteration counts the finished iterations, and Samples their steps over all drones.
	Iteration  int `json:"iteration"`
	Iterations int `json:"iterations"`
	Samples    int `json:"samples"`
	// Cost is the mean cost of a step. Error is the mean distance from the target at the window's end, in
	// metres, and Lost the fraction of the drones that were lost during the window.
	Cost  float64 `json:"cost"`
	Error float64 `json:"error"`
	Lost  float64 `json:"lost"`
}

// Done reports whether all iterations are done.
func (t *Trainer) Done() bool { return t.iteration == t.options.Iterations }

// Step does one iteration.
func (t *Trainer) Step() (Progress, error) {
	o := &t.options
	if t.Done() {
		return Progress{}, fault.New(rltools.ErrCallOrder, "all %d iterations are done; to train further, start from this policy", o.Iterations)
	}
	defer subnormal.Flush().Restore()
	if err := parallel.For(len(t.shards), &t.shards); err != nil {
		return Progress{}, err
	}
	p := Progress{Iteration: t.iteration + 1, Iterations: o.Iterations, Samples: (t.iteration + 1) * o.Drones * o.Window}
	err := t.policy.ZeroGradient()
	for _, s := range t.shards {
		err = cmp.Or(err, s.err, t.policy.AddGradient(s.policy))
		p.Cost += s.cost / float64(o.Drones*o.Window)
		p.Error += s.distance / float64(o.Drones)
		p.Lost += float64(s.lost) / float64(o.Drones)
	}
	if err != nil {
		return Progress{}, err
	}
	if err := t.update(); err != nil {
		return Progress{}, err
	}
	t.iteration++
	return p, nil
}

func (t *Trainer) update() error {
	const warmUp, mostSkipped = 20, 10
	norm, err := t.policy.GradientNorm()
	if err != nil {
		return err
	}
	if !finite(norm) {
		// The drone that caused it has been replaced.
		if t.skipped++; t.skipped >= min(mostSkipped, t.options.Iterations) {
			return fault.New(rltools.ErrNotFinite, "the gradient was not finite %d times in a row; check the policy for NaN, or lower lr", t.skipped)
		}
		return nil
	}
	t.skipped = 0
	left := 1 - float64(t.iteration)/float64(t.options.Iterations)
	return t.optimizer.step(t.options.LR*min(1, float64(t.iteration+1)/warmUp)*left, norm)
}

// Policy returns a copy of the policy so far, with its metadata.
func (t *Trainer) Policy() (*model.Model, error) {
	policy, err := t.policy.To(model.Config{})
	if err == nil && t.options.px4 {
		policy, err = withoutScaling(policy)
	}
	if err != nil {
		return nil, err
	}
	return policy, policy.SetMetadata(Metadata(t.airframe))
}

// ErrFailed marks a policy that does not pass the flight test.
var ErrFailed = errors.New("the policy fails the flight test")

// Train runs all iterations and then the flight test. With ErrFailed it still returns the policy and the report.
func Train(a Airframe, o TrainOptions) (*model.Model, Report, error) {
	t, err := NewTrainer(a, o)
	for err == nil && !t.Done() {
		_, err = t.Step()
	}
	if err != nil {
		return nil, Report{}, err
	}
	policy, err := t.Policy()
	if err != nil {
		return nil, Report{}, err
	}
	report, err := Evaluate(policy, a, TestOptions{Seed: o.Seed, Path: o.Path})
	if err == nil && !report.Passed {
		err = fault.New(ErrFailed, "training gave a policy that fails; check the airframe, or train for more iterations\n%s", report)
	}
	return policy, report, err
}
