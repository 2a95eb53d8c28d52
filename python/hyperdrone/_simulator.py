"""The base of the Gymnasium environments that run in Go."""

from collections.abc import Mapping
from typing import Any, NoReturn

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from . import _arrays
from ._arrays import Array, operands
from ._bridge import control, core
from ._checks import integer
from ._errors import ArgumentError, CallOrderError, MissingPackageError, ShapeError

if not hasattr(gym.vector, "AutoresetMode"):
    raise MissingPackageError("environments need gymnasium 1.1 or newer: pip install -U gymnasium")

_FLOAT32, _FLOAT64, _BOOL = np.dtype(np.float32), np.dtype(np.float64), np.dtype(bool)


class Simulator(gym.vector.VectorEnv[Array, Array, Array]):
    """A vector environment that runs in Go.

    An agent steps it without returning to Python only if its own class, not a base class, defines `_another`.
    """

    def _adopt(self, handle: Any, n: int, observations: Array, actions: Array, state_size: int) -> None:
        """`observations` and `actions` are the spaces' upper bounds. The lower bounds are their negatives."""
        self._handle, self._n, self._state_size = handle, n, state_size
        self._bounds, self._action_size = observations, len(actions)
        self._started = False
        self.num_envs = n
        self.metadata = {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP, "render_modes": []}
        self.single_observation_space = gym.spaces.Box(-observations, observations)
        self.single_action_space = gym.spaces.Box(-actions.astype(np.float32), actions.astype(np.float32))
        self.observation_space = gym.vector.utils.batch_space(self.single_observation_space, n)
        self.action_space = gym.vector.utils.batch_space(self.single_action_space, n)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Start new episodes.

        Args:
            seed: one seed for all environments. If none has ever been given, each run differs.
            options: `{"reset_mask": mask}` resets only the environments where the bool mask [n] is true.
                `{"state": states}` starts all of them from an array shaped like `state`.

        Returns:
            The observations of all environments, and an empty info dict.
        """
        mask, states = self._options({} if options is None else options)
        self._live(started=mask is not None)
        super().reset(seed=None if seed is None else integer("seed", seed, 0, 2**64 - 1))
        # A partial reset without a seed keeps the random stream, which the other episodes still use.
        stream = int(self.np_random.integers(2**63)) if seed is not None or mask is None else None
        return self._begin(stream, mask, states), {}

    def step(self, actions: ArrayLike) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        """Advance all environments by one step.

        Args:
            actions: one row for each environment. They are clamped to the action space. A NaN is an error,
                and then nothing changes.

        Returns:
            The observations, rewards, terminated and truncated flags, and an empty info dict.
        """
        handle, n, width = self._live(), self._n, len(self._bounds)
        given = self._rows("actions", actions, self._action_size, _FLOAT32)
        observations, rewards = _arrays.empty((n, width), _FLOAT32), _arrays.empty((n,), _FLOAT32)
        terminated, truncated = _arrays.empty((n,), _BOOL), _arrays.empty((n,), _BOOL)
        addresses = (array.ctypes.data for array in (given, observations, rewards, terminated, truncated))
        control(core.StepSimulator, handle, n, self._action_size, width, *addresses)
        return self._bounded(observations), rewards, terminated, truncated, {}

    def close_extras(self, **_: Any) -> None:
        """Free the simulator's memory."""
        self._handle = None

    def __reduce__(self) -> NoReturn:
        raise ArgumentError(f"{type(self).__name__} cannot be copied or pickled; make new ones instead")

    def _begin(self, stream: int | None, mask: Array | None, states: Array | None) -> Array:
        observations = _arrays.empty((self._n, len(self._bounds)), _FLOAT32)
        addresses = (0 if array is None else array.ctypes.data for array in (mask, states, observations))
        sizes = (self._n, self._state_size, len(self._bounds))
        control(core.ResetSimulator, self._live(False), *sizes, stream is not None, stream or 0, *addresses)
        self._started = True
        return self._bounded(observations)

    def _live(self, started: bool = True) -> Any:
        if (handle := self._handle) is None:
            raise CallOrderError("the environment has been closed")
        if started and not self._started:
            raise CallOrderError("call reset() on all rows first")
        return handle

    def _options(self, given: object) -> tuple[Array | None, Array | None]:
        if not isinstance(given, Mapping):
            raise ArgumentError(f"options: expected a dict, got {given!r:.80}")
        if list(given) == ["reset_mask"]:
            mask = operands.on_host("reset_mask", given["reset_mask"])
            if mask.dtype != bool:  # Integers may be indices.
                raise ArgumentError(f"reset_mask: expected dtype bool, got {mask.dtype}")
            mask = operands.mask("reset_mask", mask, (self._n,))
            return None if mask.all() else mask, None
        if list(given) == ["state"]:
            return None, self._rows("state", given["state"], self._state_size, _FLOAT64)
        if given:
            raise ArgumentError(f'options: expected either "reset_mask" or "state", got {list(given)}')
        return None, None

    def _rows(self, name: str, value: Any, width: int, dtype: np.dtype[Any]) -> Array:
        array = _arrays.readable(name, operands.on_host(name, value), dtype)
        if array.shape != (self._n, width):
            raise ShapeError(f"{name}: expected shape {[self._n, width]}, got {list(array.shape)}")
        return array

    def _read(self, function: Any, width: int) -> Array:
        array = _arrays.empty((self._n, width), _FLOAT64)
        control(function, self._live(), self._n, width, array.ctypes.data)
        array.flags.writeable = False  # A write would not reach the simulator.
        return array

    def _bounded(self, observations: Array) -> Array:
        """Clamp to the observation space, since rounding can take a rotation matrix just past 1."""
        np.minimum(observations, self._bounds, out=observations)
        return np.maximum(observations, -self._bounds, out=observations)
