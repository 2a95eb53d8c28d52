"""The result of a flight test."""

from dataclasses import InitVar, dataclass, field

from .._arrays import Array
from .._bridge import Path
from .._errors import UnknownNameError
from ._plot import draw


@dataclass(frozen=True, kw_only=True)
class Case:
    """The result of one test case, which is several flights of one task under the same conditions."""

    name: str
    """The name of the case, such as "hover" or "eight, late"."""
    flights: int
    """The number of flights."""
    survived: int
    """The number of flights in which the drone was not lost."""
    spinning: int
    """The number of survivors with an RMS yaw rate above 2 rad/s. They do not count towards passing."""
    error: float | None
    """The survivors' RMS distance from the target, in metres. None if none survived."""
    motor_activity: float | None
    """The survivors' RMS change of action from one step to the next. None if none survived."""
    required: bool
    """Whether the whole test fails if this case does."""
    passed: bool
    """Whether the policy passed this case."""
    positions: Array = field(repr=False, compare=False)
    """The drones' positions, of shape [steps, flights, 3]. NaN once a drone is lost."""
    targets: Array = field(repr=False, compare=False)
    """The target positions, in the same shape."""


@dataclass(frozen=True, kw_only=True)
class Report:
    """The result of `evaluate`. Print it to see a table, or look up a case, as in `report["hover"]`."""

    cases: tuple[Case, ...]
    """The result of each test case."""
    failing_delay: float | None
    """The smallest added delay, in seconds, at which the policy fails to hover.

    It is 0 if the policy fails without any, and None if it hovers with every delay that was tried.
    """
    failing_mass: float | None
    """The smallest factor on the mass at which the policy fails to hover.

    It is 1 if the policy fails at the normal mass, and None if it hovers with every factor that was tried.
    """
    longest_delay_tried: float
    """The longest added delay that was tried, in seconds."""
    heaviest_tried: float
    """The largest factor on the mass that was tried."""
    passed: bool
    """Whether the policy passed every required case."""
    _table: InitVar[str] = ""

    def __post_init__(self, _table: str) -> None:
        object.__setattr__(self, "_text", _table)

    def __str__(self) -> str:
        return str(vars(self)["_text"] or repr(self))

    def __getitem__(self, name: str) -> Case:
        for case in self.cases:
            if case.name == name:
                return case
        names = ", ".join(repr(case.name) for case in self.cases)
        raise UnknownNameError(f"no case is named {name!r}; the cases are {names}")

    def plot(self, path: Path) -> None:
        """Plot the flights to a file, such as a .png, .svg or .pdf. Needs matplotlib."""
        draw(self, path)
