"""The three agents, which differ here only in their settings."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Never

from ..nn._layer import Layer
from ._agent import Agent, EnvLike
from ._settings import Schedule

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm


class PPO(Agent):
    """Proximal policy optimisation, for `Box` or `Discrete` actions.

    `Agent` describes the methods, and the arguments that are not listed here.

    Args:
        rollout: the steps that each environment takes in an iteration.
        epochs: the number of passes over each rollout.
        gae_lambda: λ of generalised advantage estimation.
        clip: how far the ratio of new to old action probabilities may move from 1. It may be a schedule.
        entropy: the weight of the entropy bonus. It may be a schedule.
        max_grad_norm: the L2 norm to which the gradient is clipped.
        target_kl: stop an iteration's updates once the KL divergence from the old policy is about this
            large. 0 turns that off.
        log_std: the initial log standard deviation of the exploration noise.
        scale_rewards: divide the rewards by the running standard deviation of the returns.
        sequence: the steps of backpropagation through time, for a GRU or an LSTM.
        comm: an mpi4py communicator, whose ranks then train one policy together. Steps are counted per rank.
    """

    _algorithm, _default_num_envs, _evaluation_ratio = "ppo", 4, 64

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
    """Soft Actor-Critic, for bounded `Box` actions.

    `Agent` describes the methods, and the arguments that are not listed here.

    Args:
        buffer_size: the number of transitions that the replay buffer holds.
        warmup: the number of steps with random actions before the first update.
        tau: how far the target networks move towards the trained ones at each update, from 0 to 1.
        updates: the gradient updates per environment step. It may be a fraction.
        alpha: the initial weight of the entropy.
        learn_alpha: adjust that weight so that the entropy approaches `target_entropy`.
        target_entropy: by default, minus the number of action dimensions.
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
    """Twin Delayed DDPG, for bounded `Box` actions.

    `Agent` describes the methods, and the arguments that are not listed here.

    Args:
        buffer_size: as for `SAC`.
        warmup: as for `SAC`.
        tau: as for `SAC`.
        updates: as for `SAC`.
        noise: the standard deviation of the exploration noise, for actions scaled to ±1. It may be a
            schedule.
        target_noise: the standard deviation of the noise on the target policy's action.
        target_noise_clip: the bound to which that noise is clipped.
        policy_delay: the number of critic updates per actor update.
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
