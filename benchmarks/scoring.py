"""Scores a trained policy, in the same way for every library."""

import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

Policy = Callable[[NDArray[np.float32]], NDArray[Any]]
"""From one observation to its deterministic action."""

# Far from the seeds that the agents train with.
FIRST_EPISODE = 1_000_000


class Run(NamedTuple):
    seconds: float
    """Of building the agent and training it."""
    mean_return: float


def mean_return(policy: Policy, environment: str, episodes: int) -> float:
    """Play the same episodes whichever library trained the policy."""
    returns = []
    with gym.make(environment) as env:
        for episode in range(episodes):
            observation, _ = env.reset(seed=FIRST_EPISODE + episode)
            total, ended = 0.0, False
            while not ended:
                action = policy(observation.astype(np.float32))
                observation, reward, terminated, truncated, _ = env.step(action)
                total, ended = total + float(reward), terminated or truncated
            returns.append(total)
    return statistics.mean(returns)
