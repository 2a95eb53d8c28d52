"""The three agents, which differ here only in their settings."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Never

from ..nn._layer import Layer
from ._agent import Agent, EnvLike
from ._settings import Schedule

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm


class PPO(Agent):
    """Proximal policy optimisation, for Box or Discrete actions. `Agent` describes the shared settings.

    Args:
        rollout: the steps of each environment in an iteration.
        epochs: the passes over a rollout.
        gae_lambda: the decay of generalised advantage estimation.
        clip: how far the ratio of new to old probabilities may move from 1. It takes a schedule.
        entropy: the weight of the entropy bonus. It takes a schedule.
        max_grad_norm: the limit on the gradient's norm.
        target_kl: ends an iteration's updates once the policy has moved about this far; 0 never does.
        log_std: the logarithm of the exploration noise at the start.
        scale_rewards: divide rewards by the running spread of the returns.
        sequence: the steps of backpropagation through time, for a GRU or an LSTM.
        comm: an mpi4py communicator, whose ranks then train one policy. Steps count each rank's own.
    """

    _algorithm, _copies, _evaluation_ratio = "ppo", 4, 64

    def __init__(
        self,
        env: EnvLike,
        *,
        num_envs: int | None = None,
        seed: int | None = None,
        hidden: Sequence[int] | None = None,
        activation: str | None = None,
        actor: Layer | None = None,
        critic: Layer | None = None,
        actor_keys: str | Sequence[str] | None = None,
        critic_keys: str | Sequence[str] | None = None,
        normalize: bool | None = None,
        lr: Schedule | None = None,
        gamma: float | None = None,
        batch_size: int | None = None,
        rollout: int | None = None,
        epochs: int | None = None,
        gae_lambda: float | None = None,
        clip: Schedule | None = None,
        entropy: Schedule | None = None,
        max_grad_norm: float | None = None,
        target_kl: float | None = None,
        log_std: float | None = None,
        scale_rewards: bool | None = None,
        sequence: int | None = None,
        comm: "Intracomm | None" = None,
        **_unknown: Never,
    ) -> None:
        self._create(env, locals())


class SAC(Agent):
    """Soft Actor-Critic, for bounded Box actions. `Agent` describes the shared settings.

    Args:
        buffer_size: the transitions that the replay buffer holds.
        warmup: the steps of random actions before the first update.
        tau: the share by which the target networks follow at each update.
        updates: the gradient updates for each step. It may be a fraction.
        alpha: the weight of the entropy at the start.
        learn_alpha: tune that weight towards `target_entropy`, by default minus the number of actions.
    """

    _algorithm = "sac"

    def __init__(
        self,
        env: EnvLike,
        *,
        num_envs: int | None = None,
        seed: int | None = None,
        hidden: Sequence[int] | None = None,
        activation: str | None = None,
        actor: Layer | None = None,
        critic: Layer | None = None,
        actor_keys: str | Sequence[str] | None = None,
        critic_keys: str | Sequence[str] | None = None,
        normalize: bool | None = None,
        lr: Schedule | None = None,
        gamma: float | None = None,
        batch_size: int | None = None,
        buffer_size: int | None = None,
        warmup: int | None = None,
        tau: float | None = None,
        updates: float | None = None,
        alpha: float | None = None,
        learn_alpha: bool | None = None,
        target_entropy: float | None = None,
        **_unknown: Never,
    ) -> None:
        self._create(env, locals())


class TD3(Agent):
    """Twin delayed DDPG, for bounded Box actions. `Agent` describes the shared settings.

    Args:
        buffer_size: this, `warmup`, `tau` and `updates` are as for `SAC`.
        noise: the spread of the exploration noise, for actions scaled to ±1. It takes a schedule.
        target_noise: that of the target's action, which is clipped to `target_noise_clip`.
        policy_delay: the critics' updates for each of the actor's.
    """

    _algorithm = "td3"

    def __init__(
        self,
        env: EnvLike,
        *,
        num_envs: int | None = None,
        seed: int | None = None,
        hidden: Sequence[int] | None = None,
        activation: str | None = None,
        actor: Layer | None = None,
        critic: Layer | None = None,
        actor_keys: str | Sequence[str] | None = None,
        critic_keys: str | Sequence[str] | None = None,
        normalize: bool | None = None,
        lr: Schedule | None = None,
        gamma: float | None = None,
        batch_size: int | None = None,
        buffer_size: int | None = None,
        warmup: int | None = None,
        tau: float | None = None,
        updates: float | None = None,
        noise: Schedule | None = None,
        target_noise: float | None = None,
        target_noise_clip: float | None = None,
        policy_delay: int | None = None,
        **_unknown: Never,
    ) -> None:
        self._create(env, locals())
