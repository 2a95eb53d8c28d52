"""The simulator as a Gymnasium environment. Only this module imports Gymnasium."""

import numpy as np

from .._arrays import Array
from .._bridge import core, create, request
from .._checks import flag, integer, real
from .._simulator import Simulator
from ._airframe import Airframe, AirframeLike, Ranges, resolve
from ._paths import PathLike, waypoints
from ._scenario import ACTIONS, Weights, scenario

_STATE, _TARGET = 17, 6
# Position error, attitude, velocity error, body rates and previous action. A drone is lost long before
# its body rates reach their bound.
_BOUNDS = np.repeat(np.array([0.5, 1, 1, 100, 1], np.float32), [3, 9, 3, 3, 4])


class Quadrotors(Simulator):
    """The flight simulator as a Gymnasium `VectorEnv`, which steps 100 times a simulated second.

    For every episode, each drone is a new random variation of the airframe. The observations [n, 22] and
    actions [n, 4] are those of a flight policy, and the reward is 1/(1 + cost).

    An episode terminates when its drone is lost, and is truncated after `seconds`. The next step then
    resets that drone, ignores its action and gives a reward of 0.

    Args:
        airframe: an `Airframe`, the path of its file or a preset's name.
        n: the number of drones.
        extras: if False, simulate only the equations of motion. Every drone is then exactly the airframe,
            without drag, delay, dead zone, noise, wind or ground, and its target is the origin.
        costs: as for `train`. They determine the rewards.
        ranges: as for `train`.
        tasks: as for `train`.
        path: as for `train`.
        seconds: the longest duration of an episode.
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
        n = integer("n", n, 1, 2**31 - 1)
        self._airframe = resolve(airframe, ranges, exact=not flag("extras", extras))
        self._settings = request(
            extras=extras,
            seconds=None if seconds is None else real("seconds", seconds, positive=True),
            **scenario(self._airframe, 0, None if path is None else waypoints(path).copy(), tasks, costs),
        )
        self._build(n)

    @property
    def airframe(self) -> Airframe:
        """The airframe of which the drones are random variations."""
        return self._airframe

    @property
    def state(self) -> Array:
        """A read-only copy [n, 17] of position, velocity, quaternion (w, x, y, z), body rates and rotors."""
        return self._read(core.SimulatorStates, _STATE)

    @property
    def target(self) -> Array:
        """A read-only copy [n, 6] of the targets' position and velocity."""
        return self._read(core.QuadrotorTargets, _TARGET)

    def _build(self, n: int) -> None:
        self._adopt(create(core.NewQuadrotors, n, self._settings)[0], n, _BOUNDS, np.ones(ACTIONS), _STATE)

    def _another(self, n: int) -> "Quadrotors":
        other = object.__new__(Quadrotors)
        other._airframe, other._settings = self._airframe, self._settings
        other._build(n)
        return other
