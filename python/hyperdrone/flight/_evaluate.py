"""The flight test."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import _arrays
from .._arrays import Array
from .._bridge import control, core, create, request
from .._checks import flag
from ._airframe import AirframeLike, resolve
from ._paths import PathLike
from ._pilots import Pilot, Policy, pilot
from ._report import Case, Report
from ._scenario import OBSERVATIONS, count, scenario

_FLOAT32 = np.dtype(np.float32)


def evaluate(
    policy: Policy,
    airframe: AirframeLike,
    *,
    seed: int = 0,
    flights: int | None = None,
    path: PathLike | None = None,
    compiled: bool = False,
    name: str | None = None,
) -> Report:
    """Run a policy through the simulated flight test.

    A policy that fails the test does not raise an error. Check `Report.passed`.

    Args:
        policy: a model with RAPTOR's interface, a file that `hyperdrone.load` reads, or a folder that
            `hyperdrone.export_esp32` wrote. A folder's C is compiled and run, so use only folders that you
            trust.
        airframe: an `Airframe`, the path of its file or a preset's name.
        seed: the random seed for the flights.
        flights: the number of flights in each test case.
        path: a trajectory to fly as an additional case: rows of t, x, y and z, or a CSV file of them.
        compiled: export the model as float32 C, and fly that instead.
        name: the export's name, if the folder holds several.

    Returns:
        The results of all test cases.
    """
    test = _Test(airframe, seed, flights, path)
    with pilot(policy, test.drones, flag("compiled", compiled), name) as step:
        for _ in test.fly(step):
            pass
    return test.report()


def record_observations(policy: Policy, airframe: AirframeLike, *, seed: int = 0) -> Array:
    """Return the observations that a policy receives during the flight test.

    Pass them as the `calibration` of an int16 export, so that it also measures its error on these flights.
    The arguments are as for `evaluate`.

    Returns:
        An array of shape [steps, flights, 22].
    """
    test = _Test(airframe, seed, None, None, skip_limits=True)
    with pilot(policy, test.drones) as step:
        return np.stack(list(test.fly(step)))


class _Test:
    def __init__(
        self,
        airframe: AirframeLike,
        seed: int,
        flights: int | None,
        path: PathLike | None,
        skip_limits: bool = False,
    ) -> None:
        fields = scenario(resolve(airframe), seed, path)
        settings = request(
            options={"flights": count("flights", flights), "skip_limits": skip_limits}, **fields
        )
        self._handle, self.drones = create(core.NewFlightTest, settings)

    def fly(self, step: Pilot) -> Iterator[Array]:
        """Take each step, and yield its observations."""
        while True:
            observations = _arrays.empty((self.drones, OBSERVATIONS), _FLOAT32)
            if not control(core.ObserveFlightTest, self._handle, observations.ctypes.data):
                return
            actions = step(observations)
            control(core.StepFlightTest, self._handle, actions.ctypes.data)
            yield observations

    def report(self) -> Report:
        reply = json.loads(control(core.FlightTestReport, self._handle))
        fields = reply["report"]
        cases = tuple(self._case(i, row, reply["steps"][i]) for i, row in enumerate(fields["cases"]))
        report = Report(**fields | {"cases": cases})
        object.__setattr__(report, "_table", reply["text"])
        return report

    def _case(self, index: int, row: dict[str, Any], steps: int) -> Case:
        positions, targets = (_arrays.empty((steps, row["flights"], 3), _FLOAT32) for _ in range(2))
        addresses = positions.ctypes.data, targets.ctypes.data
        control(core.FlightTestTrack, self._handle, index, positions.size, *addresses)
        # Without survivors the core reports an error of 0, which would look like a perfect flight.
        unknown: dict[str, Any] = {} if row["survived"] else {"error": None, "motor_activity": None}
        return Case(**row | unknown, positions=positions, targets=targets)
