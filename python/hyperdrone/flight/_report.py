"""The result of a flight test."""

from dataclasses import dataclass, field

from .._arrays import Array
from .._bridge import Path
from .._errors import UnknownNameError
from ._plot import draw


@dataclass(frozen=True, kw_only=True)
class Case:
    """The result of one test case, which is several flights of one task under the same conditions.

    Attributes:
        name: the name of the case, such as "hover" or "eight, late".
        flights: the number of flights.
        survived: the number of flights in which the drone was not lost.
        spinning: the number of survivors with an RMS yaw rate above 2 rad/s. They do not count towards
            passing.
        error: the survivors' RMS distance from the target, in metres. None if none survived.
        motor_activity: the survivors' RMS change of action from one step to the next. None if none survived.
        required: whether the whole test fails if this case does.
        passed: whether the policy passed this case.
        positions: the drones' positions, of shape [steps, flights, 3]. NaN once a drone is lost.
        targets: the target positions, in the same shape.
    """

    name: str
    flights: int
    survived: int
    spinning: int
    error: float | None
    motor_activity: float | None
    required: bool
    passed: bool
    positions: Array = field(repr=False, compare=False)
    targets: Array = field(repr=False, compare=False)


@dataclass(frozen=True, kw_only=True)
class Report:
    """The result of `evaluate`. Print it to see a table, or look up a case, as in `report["hover"]`.

    Attributes:
        cases: the result of each test case.
        failing_delay: the smallest added delay, in seconds, at which the policy fails to hover. It is 0 if
            the policy fails without any, and None if it hovers with every delay that was tried.
        failing_mass: the smallest factor on the mass at which the policy fails to hover. It is 1 if the
            policy fails at the normal mass, and None if it hovers with every factor that was tried.
        longest_delay_tried: the longest added delay that was tried, in seconds.
        heaviest_tried: the largest factor on the mass that was tried.
        passed: whether the policy passed every required case.
    """

    cases: tuple[Case, ...]
    failing_delay: float | None
    failing_mass: float | None
    longest_delay_tried: float
    heaviest_tried: float
    passed: bool
    _table = ""  # Not a field, so it is left out of the signature and of `asdict`.

    def __str__(self) -> str:
        return self._table or repr(self)

    def __getitem__(self, name: str) -> Case:
        for case in self.cases:
            if case.name == name:
                return case
        names = ", ".join(repr(case.name) for case in self.cases)
        raise UnknownNameError(f"no case is named {name!r}; the cases are {names}")

    def plot(self, path: Path) -> None:
        """Plot the flights to a file, such as a .png, .svg or .pdf. Needs matplotlib."""
        draw(self, path)
