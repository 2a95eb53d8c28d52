"""Filters and the motors' lag, for signals at one steady rate."""

import functools
from types import ModuleType
from typing import Any

import numpy as np

from ..._bridge.optional import need
from .log import Floats, Mask

RATE = 250
"""Samples a second."""


def scipy(name: str) -> ModuleType:
    return need(f"scipy.{name}", "to identify a drone")


@functools.cache
def _butterworth(hertz: float) -> Any:
    return scipy("signal").butter(2, hertz, fs=RATE)


def smooth(signal: Floats, hertz: float) -> Floats:
    """Apply a low-pass filter forwards and backwards, so that it adds no delay."""
    return np.asarray(scipy("signal").filtfilt(*_butterworth(hertz), signal, axis=0, padtype="even"))


def widen(mask: Mask, before: float, after: float) -> Mask:
    """Extend each run of true values by `before` and `after` seconds."""
    wide = mask.copy()
    for start, end in stretches(mask):
        wide[max(0, start - round(before * RATE)) : end + round(after * RATE)] = True
    return wide


def stretches(mask: Mask, shortest: float = 0) -> list[tuple[int, int]]:
    """Return the start and the end of each run of true values that lasts at least `shortest` seconds."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
    return [(int(start), int(end)) for start, end in edges if end - start >= shortest * RATE]


def follow(commands: Floats, rising: float, falling: float) -> Floats:
    """Return the rotors' r at each sample, given the mean commands from there to the next."""
    up, down = -np.expm1(-1 / (RATE * np.array([rising, falling])))
    choose = np.maximum if up > down else np.minimum
    # The initial value soon stops mattering, so blocks can be computed in parallel. The second pass starts
    # each block where the one before it ended.
    length = RATE * (1 + int(5 * max(rising, falling)))
    padded = np.pad(commands, ((0, -len(commands) % length), (0, 0)))
    blocks = padded.reshape(-1, length, 4).swapaxes(0, 1).copy()
    rotors, r = np.empty_like(blocks), blocks[0]
    for _ in range(2):
        r = np.concatenate([commands[:1], r[:-1]])
        for step, command in enumerate(blocks):
            rotors[step] = r
            gap = command - r
            r = r + choose(up * gap, down * gap)
    return rotors.swapaxes(0, 1).reshape(-1, 4)[: len(commands)]
