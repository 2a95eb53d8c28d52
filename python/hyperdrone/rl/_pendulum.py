"""Go's pendulum as a Gymnasium environment."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array
from .._bridge import core, create
from .._checks import integer
from .._simulator import Simulator

_OBSERVATIONS, _ACTIONS, _STATE = np.array([1, 1, 8], np.float32), np.array([2], np.float32), 2


class Pendulum(Simulator):
    """Gymnasium's Pendulum-v1, implemented in Go as a `VectorEnv`.

    An episode is truncated after 200 steps. The next step then resets that pendulum, ignores its action and
    gives a reward of 0. A seed gives different initial states than it does in Gymnasium.

    Args:
        num_envs: the number of pendulums.
    """

    def __init__(self, num_envs: int = 1) -> None:
        n = integer("num_envs", num_envs, 1, 2**31 - 1)
        self._adopt(create(core.NewPendulum, n)[0], n, _OBSERVATIONS, _ACTIONS, _STATE)
        self._ended = np.zeros(n, bool)

    @property
    def state(self) -> Array:
        """A read-only copy [n, 2] of the angles and the angular velocities."""
        return self._read(core.SimulatorStates, _STATE)

    def step(self, actions: ArrayLike) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        """Advance by 50 ms. Torques [n, 1] are clamped to ±2."""
        observations, rewards, terminated, truncated, info = super().step(actions)
        if self._ended.any():
            ended = self._ended.copy()
            observations[ended] = self._begin(None, ended, None)[ended]
            rewards[ended], truncated[ended] = 0, False
        self._ended = truncated.copy()
        return observations, rewards, terminated, truncated, info

    def _begin(self, stream: int | None, mask: Array | None, states: Array | None) -> Array:
        observations = super()._begin(stream, mask, states)
        self._ended[slice(None) if mask is None else mask.astype(bool)] = False
        return observations

    def _another(self, n: int) -> "Pendulum":
        return Pendulum(n)
