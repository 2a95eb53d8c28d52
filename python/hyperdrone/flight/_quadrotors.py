"""The simulator as a Gymnasium environment. Only this module imports Gymnasium."""

from typing import Any, NoReturn

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from .. import _arrays
from .._arrays import Array, operands
from .._bridge import control, core, create, request
from .._checks import flag, integer, real
from .._errors import ArgumentError, CallOrderError, MissingPackageError, ShapeError
from ._airframe import Airframe, AirframeLike, Ranges, mapping, resolve
from ._paths import PathLike
from ._scenario import ACTIONS, OBSERVATIONS, Weights, scenario

if not hasattr(gym.vector, "AutoresetMode"):
    raise MissingPackageError("flight.Quadrotors needs gymnasium 1.1 or newer: pip install -U gymnasium")

_STATE, _TARGET = 17, 6
_FLOAT32, _FLOAT64, _BOOL = np.dtype(np.float32), np.dtype(np.float64), np.dtype(bool)
# Position error, attitude, velocity error, body rates and previous action. A drone is lost long before
# its rates reach theirs.
_BOUNDS = np.repeat(np.array([0.5, 1, 1, 100, 1], np.float32), [3, 9, 3, 3, 4])


class Quadrotors(gym.vector.VectorEnv[Array, Array, Array]):
    """n drones, each drawn anew around the airframe for every episode, which step 100 times a second.

    Observations [n, 22] and actions [n, 4] are those of a flight policy. A reward is 1/(1 + cost). An episode
    terminates when its drone is lost, and is truncated after `seconds`. The step after that resets the drone,
    ignores its action and gives a reward of 0.

    Args:
        airframe: an `Airframe`, the path of its file or a preset's name.
        extras: False gives the bare equations of motion: every drone is the airframe itself, without drag,
            delay, dead zone, noise, wind or ground, and its target is the origin.
        costs: these, `ranges`, `tasks` and `path` are as for `train`. The costs decide the rewards.
    """

    def __init__(
        self,
        airframe: AirframeLike,
        n: int,
        *,
        extras: bool = True,
        costs: Weights | None = None,
        ranges: Ranges | None = None,
        tasks: Weights | None = None,
        path: PathLike | None = None,
        seconds: float | None = None,
    ) -> None:
        self._n = integer("n", n, 1, 2**31 - 1)
        self._airframe = resolve(airframe, ranges, exact=not flag("extras", extras))
        settings = request(
            extras=extras,
            seconds=None if seconds is None else real("seconds", seconds, positive=True),
            **scenario(self._airframe, 0, path, tasks, costs),
        )
        self._handle = create(core.NewQuadrotors, self._n, settings)[0]
        self._started = False
        self.num_envs = self._n
        self.metadata = {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP, "render_modes": []}
        self.single_observation_space = gym.spaces.Box(-_BOUNDS, _BOUNDS)
        self.single_action_space = gym.spaces.Box(-1, 1, (ACTIONS,))
        self.observation_space = gym.vector.utils.batch_space(self.single_observation_space, self._n)
        self.action_space = gym.vector.utils.batch_space(self.single_action_space, self._n)

    @property
    def airframe(self) -> Airframe:
        """What the drones are drawn around."""
        return self._airframe

    @property
    def state(self) -> Array:
        """A read-only copy [n, 17] of position, velocity, quaternion (w, x, y, z), body rates and rotors."""
        return self._read(core.QuadrotorStates, _STATE)

    @property
    def target(self) -> Array:
        """A read-only copy [n, 6] of the targets' position and velocity."""
        return self._read(core.QuadrotorTargets, _TARGET)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Start new episodes, and return every drone's observation.

        Args:
            seed: one number for all drones. If none has been given yet, each run differs.
            options: "reset_mask" [n] chooses the drones, or "state" [n, 17] starts all from those states.
        """
        mask, states = self._options({} if options is None else options)
        handle = self._live(started=mask is not None)
        super().reset(seed=None if seed is None else integer("seed", seed, 0, 2**64 - 1))
        # Drones that fly on keep their stream of noise.
        reseed = seed is not None or mask is None
        stream = int(self.np_random.integers(2**63)) if reseed else 0
        observations = _arrays.empty((self._n, OBSERVATIONS), _FLOAT32)
        addresses = (0 if array is None else array.ctypes.data for array in (mask, states, observations))
        control(core.ResetQuadrotors, handle, self._n, reseed, stream, *addresses)
        self._started = True
        return _bounded(observations), {}

    def step(self, actions: ArrayLike) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        """Advance by 10 ms. Actions are clamped to ±1; a NaN is an error, and nothing then changes."""
        handle, n = self._live(), self._n
        given = self._rows("actions", actions, ACTIONS, _FLOAT32)
        observations, rewards = _arrays.empty((n, OBSERVATIONS), _FLOAT32), _arrays.empty((n,), _FLOAT32)
        terminated, truncated = _arrays.empty((n,), _BOOL), _arrays.empty((n,), _BOOL)
        addresses = (array.ctypes.data for array in (given, observations, rewards, terminated, truncated))
        control(core.StepQuadrotors, handle, n, *addresses)
        return _bounded(observations), rewards, terminated, truncated, {}

    def close_extras(self, **_: Any) -> None:
        """Free the simulator's memory."""
        self._handle = None

    def __reduce__(self) -> NoReturn:
        raise ArgumentError("Quadrotors cannot be copied or pickled; make new ones from the same airframe")

    def _live(self, started: bool = True) -> Any:
        if (handle := self._handle) is None:
            raise CallOrderError("the environment has been closed")
        if started and not self._started:
            raise CallOrderError("call reset() on all drones first")
        return handle

    def _options(self, options: object) -> tuple[Array | None, Array | None]:
        given = mapping("options", options)
        if list(given) == ["reset_mask"]:
            mask = operands.on_host("reset_mask", given["reset_mask"])
            if mask.dtype != bool:  # Integers may be indices.
                raise ArgumentError(f"reset_mask: expected dtype bool, got {mask.dtype}")
            mask = operands.mask("reset_mask", mask, (self._n,))
            return None if mask.all() else mask, None
        if list(given) == ["state"]:
            return None, self._rows("state", given["state"], _STATE, _FLOAT64)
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
        control(function, self._live(), self._n, array.ctypes.data)
        array.flags.writeable = False  # A write would not reach the drones.
        return array


def _bounded(observations: Array) -> Array:
    """Rounding can take a rotation matrix just past 1."""
    np.minimum(observations, _BOUNDS, out=observations)
    return np.maximum(observations, -_BOUNDS, out=observations)
