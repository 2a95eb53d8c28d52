package rl

import (
	"cmp"
	"slices"

	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/layers"
)

// Options holds the settings of every agent.
type Options struct {
	Seed uint64 `json:"seed"`
	// Hidden and Activation give the dense layers of a network that has no description. In SAC's and TD3's
	// critics, these layers always come after the action is joined to the observation.
	Hidden     []int              `json:"hidden"`
	Activation rltools.Activation `json:"activation"`
	// Actor and Critic, which are optional, describe a network without its last layer, which the agent adds. The
	// network gets one input for each key or, if it takes only one, their vectors concatenated. Without Critic, a
	// critic that sees the same keys as the actor uses the actor's description, with parameters of its own.
	Actor  Network `json:"actor"`
	Critic Network `json:"critic"`
	// ActorKeys and CriticKeys name the parts of the observation that each sees, in order. nil means all.
	ActorKeys  []string `json:"actor_keys"`
	CriticKeys []string `json:"critic_keys"`
	LR         float64  `json:"lr"`
	Gamma      float64  `json:"gamma"`
	// BatchSize is the number of steps in an update; 0 lets the agent choose.
	BatchSize int `json:"batch_size"`
	// Normalize standardises observations by their running mean and standard deviation, and clips them to ±10.
	Normalize bool `json:"normalize"`
}

// Network wraps an optional description, so that it can be stored as JSON.
type Network struct{ Layer rltools.Layer }

// MarshalJSON implements json.Marshaler.
func (n Network) MarshalJSON() ([]byte, error) {
	if n.Layer == nil {
		return []byte("null"), nil
	}
	return layers.Marshal(n.Layer)
}

// UnmarshalJSON implements json.Unmarshaler.
func (n *Network) UnmarshalJSON(text []byte) (err error) {
	if string(text) != "null" {
		n.Layer, err = layers.Unmarshal(text)
	}
	return err
}

// PPOOptions holds PPO's settings. Start from DefaultPPOOptions.
type PPOOptions struct {
	Options
	// In an iteration each environment takes Rollout steps, and the agent trains on them for Epochs
	// epochs. A Rollout of 0 gives about 2,048 steps in all, and at least 32 for each environment.
	Rollout int     `json:"rollout"`
	Epochs  int     `json:"epochs"`
	Lambda  float64 `json:"gae_lambda"`
	// Clip is how far the probability ratio may move from 1 before it is clipped.
	Clip float64 `json:"clip"`
	// Entropy is the weight of the entropy bonus.
	Entropy float64 `json:"entropy"`
	// MaxGradNorm, unless 0, clips the gradient norms of the actor, its log-std and the critic, separately.
	MaxGradNorm float64 `json:"max_grad_norm"`
	// TargetKL, unless 0, ends an iteration's updates once the KL divergence exceeds 1.5 times this.
	TargetKL float64 `json:"target_kl"`
	// LogStd is the initial log standard deviation of continuous actions, with their range scaled to ±1.
	LogStd float64 `json:"log_std"`
	// ScaleRewards divides rewards by the running standard deviation of the discounted return.
	ScaleRewards bool `json:"scale_rewards"`
	// Sequence is the number of steps through which a recurrent network is backpropagated.
	Sequence int `json:"sequence"`
	// Ranks is the number of processes that train together, and Rank this one's. See Agent.Shared.
	Rank  int `json:"rank"`
	Ranks int `json:"ranks"`
}

// ReplayOptions holds the settings that SAC and TD3 share.
type ReplayOptions struct {
	Options
	// BufferSize is the number of steps to keep. 0 means a million, or as many as fit in 1 GiB if
	// that is fewer.
	BufferSize int `json:"buffer_size"`
	// Warmup is the number of steps with random actions before the first update.
	Warmup int `json:"warmup"`
	// Tau is the fraction by which an update moves the target networks towards the trained ones.
	Tau float64 `json:"tau"`
	// Updates is the number of gradient steps for each environment step, and may be a fraction. 0 means one, but at
	// most 16 for a step of all environments together.
	Updates float64 `json:"updates"`
}

// SACOptions holds SAC's settings. Start from DefaultSACOptions.
type SACOptions struct {
	ReplayOptions
	// Alpha is the weight of the entropy. With LearnAlpha it is only the initial one, and is tuned
	// to hold the entropy at TargetEntropy, which if nil is minus the number of actions.
	Alpha         float64  `json:"alpha"`
	LearnAlpha    bool     `json:"learn_alpha"`
	TargetEntropy *float64 `json:"target_entropy"`
}

// TD3Options holds TD3's settings. Start from DefaultTD3Options.
type TD3Options struct {
	ReplayOptions
	// Noise is the standard deviation of the exploration noise. TargetNoise is that of the noise on
	// the target's actions, which is clipped to ±TargetNoiseClip. All are for actions scaled to ±1.
	Noise           float64 `json:"noise"`
	TargetNoise     float64 `json:"target_noise"`
	TargetNoiseClip float64 `json:"target_noise_clip"`
	// PolicyDelay is the number of critic updates for each update of the actor and the targets.
	PolicyDelay int `json:"policy_delay"`
}

// DefaultPPOOptions returns the settings that need no tuning on small tasks.
func DefaultPPOOptions() PPOOptions {
	return PPOOptions{
		Options: Options{Hidden: []int{64, 64}, Activation: rltools.Tanh, LR: 7e-4, Gamma: 0.98, Normalize: true},
		Epochs:  10, Lambda: 0.9, Clip: 0.2, MaxGradNorm: 0.5, TargetKL: 0.015, ScaleRewards: true, Sequence: 32, Ranks: 1,
	}
}

func defaultReplayOptions() ReplayOptions {
	return ReplayOptions{
		Options: Options{Hidden: []int{64, 64}, Activation: rltools.ReLU, LR: 1e-3, Gamma: 0.99, Normalize: true},
		Warmup:  1000, Tau: 0.005,
	}
}

// DefaultSACOptions returns the settings that need no tuning on small tasks.
func DefaultSACOptions() SACOptions {
	return SACOptions{ReplayOptions: defaultReplayOptions(), Alpha: 0.5, LearnAlpha: true}
}

// DefaultTD3Options returns the settings that need no tuning on small tasks.
func DefaultTD3Options() TD3Options {
	return TD3Options{ReplayOptions: defaultReplayOptions(), Noise: 0.1, TargetNoise: 0.2, TargetNoiseClip: 0.5, PolicyDelay: 2}
}

// mostSteps bounds a buffer, a rollout and a batch.
const mostSteps = 1 << 36

func (o Options) clone() Options {
	o.Hidden, o.ActorKeys, o.CriticKeys = slices.Clone(o.Hidden), slices.Clone(o.ActorKeys), slices.Clone(o.CriticKeys)
	return o
}

func (o *Options) check() error {
	for _, units := range o.Hidden {
		if err := within("hidden", units, 1, widest); err != nil {
			return err
		}
	}
	return cmp.Or(within("lr", o.LR, 0, 1), within("gamma", o.Gamma, 0, 1), within("batch_size", o.BatchSize, 0, widest))
}

func (o *PPOOptions) check() error {
	return cmp.Or(o.Options.check(), within("rollout", o.Rollout, 0, widest), within("epochs", o.Epochs, 1, 1000),
		within("gae_lambda", o.Lambda, 0, 1), within("clip", o.Clip, 0, 1000), within("entropy", o.Entropy, 0, 1000),
		within("max_grad_norm", o.MaxGradNorm, 0, largestValue), within("target_kl", o.TargetKL, 0, 1000), within("log_std", o.LogStd, -20, 20),
		within("sequence", o.Sequence, 1, widest), within("ranks", o.Ranks, 1, mostEnvs), within("rank", o.Rank, 0, o.Ranks-1))
}

func (o *ReplayOptions) check() error {
	return cmp.Or(o.Options.check(), within("buffer_size", o.BufferSize, 0, mostSteps), within("warmup", o.Warmup, 0, mostSteps),
		within("tau", o.Tau, 1e-9, 1), within("updates", o.Updates, 0, 1000))
}

func (o *SACOptions) check() error {
	return cmp.Or(o.ReplayOptions.check(), within("alpha", o.Alpha, 1e-12, largestValue),
		within("target_entropy", *cmp.Or(o.TargetEntropy, new(0.0)), -largestValue, largestValue))
}

func (o *TD3Options) check() error {
	return cmp.Or(o.ReplayOptions.check(), within("noise", o.Noise, 0, 10), within("target_noise", o.TargetNoise, 0, 10),
		within("target_noise_clip", o.TargetNoiseClip, 0, 10), within("policy_delay", o.PolicyDelay, 1, 1000))
}

func within[T int | float64](name string, value, low, high T) error {
	if value >= low && value <= high {
		return nil
	}
	return badOption("%s: expected %v to %v, got %v", name, low, high, value)
}

func badOption(format string, args ...any) error {
	return fault.New(rltools.ErrArgument, format, args...)
}
