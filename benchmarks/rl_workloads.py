"""The jobs of reinforcement learning, and their targets. Imports no numerical library."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Job:
    algorithm: Literal["SAC", "TD3", "PPO"]
    environment: str
    steps: int
    settings: dict[str, Any]
    """Keywords of our agent. Each peer translates them."""
    envs: int = 1


@dataclass(frozen=True)
class Contest:
    job: Job
    peer: Literal["rltools", "sb3"]
    """Against RLtools each side has its own compiled Pendulum, and against Stable-Baselines3 Gymnasium's."""
    target: float


_NETWORKS = dict(hidden=[64, 64], activation="relu", lr=1e-3, normalize=False)
_OFF_POLICY = dict(
    _NETWORKS, gamma=0.99, batch_size=100, buffer_size=10_000, warmup=100, tau=0.005, updates=1
)
_SAC = dict(_OFF_POLICY, alpha=0.5, learn_alpha=True)
_TD3 = dict(_OFF_POLICY, noise=0.1, target_noise=0.2, target_noise_clip=0.5, policy_delay=2)
_PPO = dict(
    _NETWORKS, gamma=0.9, batch_size=256, rollout=1024, epochs=2, gae_lambda=0.95, clip=0.2, entropy=0.0,
    log_std=0.0, scale_rewards=False,
)  # fmt: skip
_PPO_STEPS = 74 * 4 * 1024

CONTESTS = {
    "sac": Contest(Job("SAC", "Pendulum-v1", 10_000, _SAC), "rltools", 1.5),
    "td3": Contest(Job("TD3", "Pendulum-v1", 10_000, _TD3), "rltools", 1.5),
    # RLtools never clips the gradient's norm, and Stable-Baselines3 always does.
    "ppo": Contest(Job("PPO", "Pendulum-v1", _PPO_STEPS, dict(_PPO, max_grad_norm=0), 4), "rltools", 1.2),
    "sac-gym": Contest(Job("SAC", "Pendulum-v1", 10_000, _SAC), "sb3", 22),
    "ppo-gym": Contest(Job("PPO", "Pendulum-v1", _PPO_STEPS, dict(_PPO, max_grad_norm=0.5), 4), "sb3", 8),
}
