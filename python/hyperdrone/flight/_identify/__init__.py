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
    """Estimate a drone's airframe from its flight logs.

    This fits the thrust curve, the motors' lag and delay, and how strongly the drone responds in roll,
    pitch and yaw. A warning names anything that the logs did not determine. For a full report, use
    `fit_logs`.

    Args:
        logs: one or more files: logs from a Crazyflie's SD card, PX4 ULogs or CSV.
        base: a similar airframe, which supplies the rotors' positions and whatever the logs do not show.
        mass: the mass as flown, in kg.
        command: what the logged motor commands represent: "force", "pwm" or "speed".

    Returns:
        The fitted airframe.
    """
    found = fit_logs(logs, base=base, mass=mass, command=command)
    for note in found.notes:
        warnings.warn(note, stacklevel=2)
    return found.airframe


@own_memory_errors()
def fit_logs(
    logs: File | Iterable[File], *, base: AirframeLike, mass: float, command: str | None = None
) -> Identification:
    """Like `identify`, but return the airframe with a report on the fit, and notes instead of warnings."""
    base, mass = resolve(base), real("mass", mass)
    if base.any:
        raise ArgumentError(
            'base: "any" is not a single drone, and a fit needs the rotor positions; '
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
        raise FileError(f"the logs' commands differ ({' and '.join(sorted(meanings))}); fit them separately")

    airborne, spans = [], []
    seen: dict[bytes, str] = {}
    for log in read:
        own = flights(log, base)
        if sum(flight.end - flight.start for flight in own) < _LEAST_SECONDS:
            raise FileError(
                f"cannot use {log.name}: it holds no flight, which takes {_LEAST_SECONDS} s in the air "
                f"with the motors on{''.join(f' ({note})' for note in log.notes)}"
            )
        # A duplicate would put the same samples in both the training and the held-out data.
        if (key := own[0].gyro.tobytes()) in seen:
            raise FileError(f"{seen[key]} and {log.name} hold the same flight; give it once")
        seen[key] = log.name
        if len(read) > 1:  # check each alone, since the others could hide a wrong motor order
            survey(Problem(own, base), log.name)
        airborne += own
        spans += [(log.name, flight.start, flight.end) for flight in own]
    problem = Problem(airborne, base)
    first = survey(problem, ", ".join(log.name for log in read))
    notes = [f"{log.name}: {note}" for log in read for note in log.notes]
    if not base.mass / 3 <= mass <= base.mass * 3:
        notes.append(
            f"the mass is {mass:g} kg and the base's {base.mass:g} kg; check it, and that the base has "
            "this drone's rotors, since the inertia follows from their positions"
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
