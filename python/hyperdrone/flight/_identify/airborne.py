"""Resamples logs to a common rate, and finds the parts in which the drone was in the air."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..._errors import FileError
from .._airframe import Airframe
from .log import GRAVITY, Floats, Log, Mask
from .signals import RATE, follow, scipy, smooth, stretches, widen

_LEAST_RATE = 45  # Hz, so that a nominal 50 passes
_LONGEST_GAP = 0.06
_SHORTEST_FLIGHT = 1.5
_LEAD = RATE  # how many commands before a flight are kept, to estimate the rotors' initial state
_MOST_SECONDS = 3600


@dataclass(frozen=True)
class Flight:
    """An unbroken stretch in the air."""

    start: float
    """Seconds after the log's first row."""
    accelerometer: Floats
    gyro: Floats
    commands: Floats
    """In the base's order. They end with the sensors' samples, but start earlier."""

    @property
    def end(self) -> float:
        return self.start + len(self.gyro) / RATE


def flights(log: Log, base: Airframe) -> list[Flight]:
    streams = [_checked(log, name) for name in ("accelerometer", "gyro", "motors")]
    low, high = np.quantile(streams[2][:, 1:], [0.001, 0.999])
    if low < -0.05 or high > 1.05:
        raise _unusable(log, f"the motors' commands must be from 0 to 1, but go from {low:.4g} to {high:.4g}")
    streams[2] = streams[2][:, [0, *(1 + _order(log, base))]]
    first, found = streams[0][0, 0], []
    pieces = list(_pieces(log, streams))
    if pieces:
        _, accelerometer, gyro, commands = map(np.concatenate, zip(*pieces, strict=True))
        flying = _powered(commands) & _moving(accelerometer, gyro)
        if flying.sum() >= _SHORTEST_FLIGHT * RATE:
            _check_units(log, accelerometer, gyro, flying)
            hover = float(np.median(commands[flying].mean(axis=1)))
            for times, accelerometer, gyro, commands in pieces:
                for a, b in stretches(_in_the_air(accelerometer, gyro, commands, hover), _SHORTEST_FLIGHT):
                    held = commands[np.maximum(np.arange(a - _LEAD, b), 0)]
                    found.append(Flight(float(times[a] - first), accelerometer[a:b], gyro[a:b], held))
    return found


def _unusable(log: Log, cause: str) -> FileError:
    return FileError(f"cannot use {log.name}: {cause}")


def _checked(log: Log, name: str) -> Floats:
    """Return a stream's valid rows, sorted by time."""
    rows: Floats = getattr(log, name)
    rows = rows[np.isfinite(rows[:, 0]) & (np.abs(rows[:, 1:]) < 1e6).all(axis=1)]
    count = len(rows)
    rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
    if len(rows) < 2:
        raise _unusable(log, f"it holds no flight, since it has almost no rows for the {name}")
    rate = 1 / np.median(np.diff(rows[:, 0]))
    if rate < _LEAST_RATE and len(rows) < count / 2:
        raise _unusable(log, "most rows have the same time as another; save the times with more digits")
    if rate < _LEAST_RATE:
        raise _unusable(log, f"it has the {name} {rate:.3g} times a second, and a fit needs 50; {log.faster}")
    return rows


def _order(log: Log, base: Airframe) -> np.ndarray[tuple[int], np.dtype[np.intp]]:
    """Return the log's motor for each of the base's rotors."""
    if log.places is None:
        return np.arange(4)
    ours, theirs = (p / np.linalg.norm(p, axis=1, keepdims=True) for p in (np.array(base.rotors), log.places))
    order = np.asarray(scipy("optimize").linear_sum_assignment(-ours @ theirs.T)[1])
    if not (ours * theirs[order]).sum(axis=1).min() > np.cos(np.radians(35)):
        raise _unusable(
            log, f"its rotors lie towards {theirs.round(2).tolist()}; give a base with such rotors"
        )
    if log.spin is not None and (log.spin[order] != base.spin).any():
        spin = log.spin[order].astype(int).tolist()
        raise _unusable(log, f"its rotors do not spin as the base's do; give a base with spin = {spin}")
    return order


def _pieces(log: Log, streams: Sequence[Floats]) -> Iterator[tuple[Floats, Floats, Floats, Floats]]:
    """Yield the times and the three streams at RATE, for each stretch in which none has a gap."""
    spans = [(-np.inf, np.inf)]
    for stream in streams:
        parts = np.split(stream[:, 0], np.flatnonzero(np.diff(stream[:, 0]) > _LONGEST_GAP) + 1)
        own = [(part[0], part[-1]) for part in parts if part[-1] - part[0] > _SHORTEST_FLIGHT]
        shared = ((max(a, c), min(b, d)) for a, b in spans for c, d in own)
        spans = [(a, b) for a, b in shared if b - a > _SHORTEST_FLIGHT]
    if sum(b - a for a, b in spans) > _MOST_SECONDS:
        raise _unusable(log, f"a log may last at most {_MOST_SECONDS} s")
    for start, end in spans:
        edges = start + np.arange(int((end - start) * RATE)) / RATE
        accelerometer, gyro, motors = (
            s[max(0, np.searchsorted(s[:, 0], start) - 1) : np.searchsorted(s[:, 0], end) + 1]
            for s in streams
        )
        # Sample i is at the middle of its sensors' interval, and at the start of its commands'.
        yield (
            edges[:-1],
            _means(accelerometer, edges),
            _means(gyro, edges),
            _means(motors, edges + 0.5 / RATE).clip(0, 1),
        )


def _means(rows: Floats, edges: Floats) -> Floats:
    """Average from each edge to the next, since picking samples would turn vibration into slow motion."""
    # Commands are interpolated too. A row may be a sample of faster commands, and holding its value would
    # hide half a row's worth of delay.
    times, between = rows[:, 0], (rows[1:, 1:] + rows[:-1, 1:]) / 2
    sums = np.pad(np.cumsum(between * np.diff(times)[:, None], axis=0), ((1, 0), (0, 0)))
    return np.diff(np.column_stack([np.interp(edges, times, column) for column in sums.T]), axis=0) * RATE


def _check_units(log: Log, accelerometer: Floats, gyro: Floats, flying: Mask) -> None:
    felt = np.median(smooth(accelerometer, 2)[flying], axis=0)
    size = np.linalg.norm(felt)
    if not 0.5 * GRAVITY < size < 3 * GRAVITY:
        raise _unusable(
            log,
            f"the accelerometer reads {size:.3g}, not 9.8 m/s²; in CSV, name the unit, as in acc_z (g)",
        )
    if felt[2] < 0.7 * size:
        raise _unusable(
            log,
            f"an axis is wrong or has the wrong sign: with the motors on, the accelerometer reads "
            f"{felt.round(1).tolist()} m/s², not +9.8 along z; the axes are x forward, y left and z up",
        )
    if (fast := np.quantile(np.abs(smooth(gyro, 5)[flying]).max(axis=1), 0.75)) > 20:
        raise _unusable(
            log,
            f"the gyro often reads {fast:.0f}, too much for rad/s; name the unit, as in gyro_x (deg/s)",
        )


def _powered(commands: Floats) -> Mask:
    return np.asarray(commands.mean(axis=1) > 0.03)


def _moving(accelerometer: Floats, gyro: Floats) -> Mask:
    """Detect motion from changes in the signals, so that sensor bias and vibration do not count."""
    signals = np.column_stack([gyro / 0.02, accelerometer[:, 2] / 0.2])
    changes = smooth(signals, 3) - smooth(signals, 0.3)
    return np.asarray(smooth((changes**2).sum(axis=1), 1) > 1)


def _in_the_air(accelerometer: Floats, gyro: Floats, commands: Floats, hover: float) -> Mask:
    felt = smooth(accelerometer, 15)
    # Rotors push only up, and cannot change their push at once.
    jolt = np.abs(smooth(accelerometer[:, 2], 30) - smooth(accelerometer[:, 2], 6))
    hit = (jolt > max(0.6 * GRAVITY, 8 * np.median(jolt))) | (felt[:, 2] < -0.5 * GRAVITY)
    hit |= (np.hypot(felt[:, 0], felt[:, 1]) > 1.5 * GRAVITY) | (np.abs(gyro).max(axis=1) > 30)

    # A drone that measures 1 g while its rotors are too slow or point sideways is resting on something.
    lift = follow(commands, 0.05, 0.15).mean(axis=1) / hover
    weight = np.abs(np.linalg.norm(smooth(accelerometer, 5), axis=1) / GRAVITY - 1) < 0.1
    still = np.linalg.norm(smooth(gyro - smooth(gyro, 0.3), 3), axis=1) < 0.02
    toppled = smooth(accelerometer[:, 2], 5) < 0.6 * GRAVITY
    carried = np.zeros(len(lift), bool)
    for start, end in stretches(weight & (toppled | (lift < 0.75) | (still & (lift < 0.95))), 0.2):
        carried[start:end] = True
    for start, end in stretches(~_powered(commands), 1):
        carried[start:end] = True
    carried[0] = True  # The rotors' state is not known yet.
    return ~(widen(hit, 0.25, 0.5) | widen(carried, 0.4, 0.7))
