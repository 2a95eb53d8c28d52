"""The result of a flight test."""

from dataclasses import InitVar, dataclass, field

from .._arrays import Array
from .._bridge import Path
from .._errors import UnknownNameError
from ._plot import draw


@dataclass(frozen=True, kw_only=True)
class Case:
    """One row of a `Report`: several flights of one task, under the same conditions."""

    name: str
    flights: int
    survived: int
    spinning: int
    """The survivors that yaw at over 2 rad/s, RMS. They do not count towards passing."""
    error: float | None
    """The survivors' RMS distance from the target, in metres. None if none survived."""
    motor_activity: float | None
    """Their RMS change of action in a step."""
    required: bool
    """Whether the whole test fails if this case does."""
    passed: bool
    positions: Array = field(repr=False, compare=False)
    """[steps, flights, 3]. NaN once a drone is lost."""
    targets: Array = field(repr=False, compare=False)
    """Where each should have been, in the same shape."""


@dataclass(frozen=True, kw_only=True)
class Report:
    """What `evaluate` found. `str` gives a table, and `report["eight, late"]` one case."""

    cases: tuple[Case, ...]
    failing_delay: float | None
    """The least added delay, in seconds, at which the hover fails. None if it passes all those tried,
    and 0 if the plain hover fails."""
    failing_mass: float | None
    """The same for a factor on the mass, which is then 1."""
    longest_delay_tried: float
    heaviest_tried: float
    passed: bool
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
        """Draw the flights with matplotlib, in the format that the path's suffix names, such as .png."""
        draw(self, path)
