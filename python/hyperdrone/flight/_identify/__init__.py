"""From flight logs to an airframe."""

import os
import warnings
from collections.abc import Iterable

from ..._bridge import File
from ..._checks import real
from ..._errors import ArgumentError, FileError, own_memory_errors
from ..._formats.source import opened
from .._airframe import Airframe, AirframeLike, resolve
from . import sd_card, table, ulog
from .airborne import flights
from .conclude import conclude
from .fit import Problem
from .log import Log
from .report import Identification
from .survey import survey

COMMANDS = ("force", "pwm", "speed")
_MAX_BYTES = 512 << 20
_LEAST_SECONDS = 3


def identify(
    logs: File | Iterable[File], *, base: AirframeLike, mass: float, command: str | None = None
) -> Airframe:
    """Fit a drone's thrust curve, lags, delay and authorities to its flight logs.

    The logs are a Crazyflie's from its SD card, PX4's or CSV. `mass` is in kg, as flown. `base` gives the
    rotors' places and all that the logs do not show, and a warning names what that is. `command` says what
    the logged commands are: "force", "pwm" or "speed". `fit_logs` also gives the report.
    """
    found = fit_logs(logs, base=base, mass=mass, command=command)
    for note in found.notes:
        warnings.warn(note, stacklevel=2)
    return found.airframe


@own_memory_errors()
def fit_logs(
    logs: File | Iterable[File], *, base: AirframeLike, mass: float, command: str | None = None
) -> Identification:
    """Like `identify`, but return the airframe with its report, and notes in place of warnings."""
    base, mass = resolve(base), real("mass", mass)
    if base.any:
        raise ArgumentError(
            'base: "any" is no single drone, and a fit needs the places of the rotors; '
            "give the preset that is most like yours, or a file"
        )
    if not base.mass / 20 <= mass <= base.mass * 10:
        raise ArgumentError(f"mass: expected kg (not grams), near the base's {base.mass:g}, got {mass:g}")
    if command is not None and not (isinstance(command, str) and command in COMMANDS):
        raise ArgumentError(f"command: expected one of {', '.join(COMMANDS)}, got {command!r:.80}")
    read = [_read(file) for file in _files(logs)]
    for log in read:
        if command == "force" and log.command == "pwm":
            raise ArgumentError(
                f"command: {log.name} is a Crazyflie's log, which holds PWM even where a controller "
                "commands force; leave the command out"
            )
    meanings = {command} if command else {log.command for log in read} - {""}
    if len(meanings) > 1:
        raise FileError(f"the logs' commands differ, being {' and '.join(sorted(meanings))}; fit them apart")

    airborne, spans = [], []
    seen: dict[bytes, str] = {}
    for log in read:
        own = flights(log, base)
        if sum(flight.end - flight.start for flight in own) < _LEAST_SECONDS:
            raise FileError(
                f"cannot use {log.name}: it holds no flight, which takes {_LEAST_SECONDS} s in the air "
                f"with the motors on{''.join(f' ({note})' for note in log.notes)}"
            )
        # A copy would be fitted and held out at once.
        if (key := own[0].gyro.tobytes()) in seen:
            raise FileError(f"{seen[key]} and {log.name} hold the same flight; give it once")
        seen[key] = log.name
        if len(read) > 1:  # or the others could hide this one's wrong order
            survey(Problem(own, base), log.name)
        airborne += own
        spans += [(log.name, flight.start, flight.end) for flight in own]
    problem = Problem(airborne, base)
    first = survey(problem, ", ".join(log.name for log in read))
    notes = [f"{log.name}: {note}" for log in read for note in log.notes]
    if not base.mass / 3 <= mass <= base.mass * 3:
        notes.append(
            f"the mass is {mass:g} kg and the base's {base.mass:g} kg; check it, and that the base has "
            "this drone's rotors, since the inertia follows from their places"
        )
    return conclude(problem, first, base, mass, "".join(meanings), spans, notes)


def _files(logs: File | Iterable[File]) -> list[File]:
    several = isinstance(logs, Iterable) and not isinstance(logs, str | bytes | os.PathLike)
    files: list[File] = list(logs) if several and not hasattr(logs, "read") else [logs]  # type: ignore[arg-type, list-item]
    if not files:
        raise ArgumentError("logs: expected at least one file")
    return files


def _read(file: File) -> Log:
    with opened(file) as source:
        if source.size > _MAX_BYTES:
            raise source.error(f"a log may have at most {_MAX_BYTES >> 20} MiB")
        start = source.read(len(ulog.MAGIC))
        reader = (
            ulog.read if start == ulog.MAGIC else sd_card.read if start[:1] == sd_card.MAGIC else table.read
        )
        return reader(source)
