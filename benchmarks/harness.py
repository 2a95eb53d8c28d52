"""Checks that contestants agree, then times them in turns."""

import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from timeit import timeit
from typing import Any

import numpy as np

CHECKED_CALLS = 5
TOLERANCE = 2e-5
TURN_SECONDS = 0.08


@dataclass(frozen=True)
class Contestant:
    """One way for one library to run a workload. A library is judged by its fastest form."""

    library: str
    form: str
    call: Callable[[], Any]
    """What is timed. Unless there is a `settle`, it returns only once the work is done."""
    read: Callable[[Any], Any] = np.asarray
    """Turns the result of `call` into the output or, in training, the loss."""
    context: Callable[[], AbstractContextManager[Any]] = nullcontext
    """Entered around a run of calls, outside the timing."""
    settle: Callable[[], Any] = lambda: None
    """Waits for a GPU after a run of calls, inside the timing."""

    def __str__(self) -> str:
        return f"{self.library} ({self.form})"


@dataclass(frozen=True)
class Timing:
    library: str
    form: str
    rounds: list[float]
    """Seconds per call in each round."""

    @property
    def seconds(self) -> float:
        return statistics.median(self.rounds)

    @property
    def spread(self) -> float:
        """The interquartile range, relative to the median."""
        low, high = np.percentile(self.rounds, (25, 75))
        return float(high - low) / self.seconds


class DisagreementError(Exception):
    pass


def check(contestants: Sequence[Contestant]) -> None:
    """Require all to return what the first does, over enough calls to cover state and updates."""
    first, *others = contestants
    expected = _first_results(first)
    for other in others:
        got = _first_results(other)
        if got.shape != expected.shape:
            raise DisagreementError(f"{other} returns shape {got.shape[1:]}, {first} {expected.shape[1:]}")
        error = np.abs(got - expected).max() / np.abs(expected).max()
        if not error <= TOLERANCE:
            raise DisagreementError(f"{other} differs from {first} by {error:.1e}, more than {TOLERANCE:.0e}")


def measure(contestants: Sequence[Contestant], rounds: int, pause: float) -> list[Timing]:
    """Give each contestant one turn a round, so that a slow spell of the machine hits all alike."""
    counts = [_calls_per_turn(contestant) for contestant in contestants]
    timings = [Timing(contestant.library, contestant.form, []) for contestant in contestants]
    for _ in range(rounds):
        for contestant, count, timing in zip(contestants, counts, timings, strict=True):
            time.sleep(pause)
            timing.rounds.append(_turn(contestant, count))
    return timings


def _first_results(contestant: Contestant) -> np.ndarray:
    with contestant.context():
        # Copied at once, since a contestant may reuse its output buffer.
        return np.stack([np.array(contestant.read(contestant.call())) for _ in range(CHECKED_CALLS)])


def _calls_per_turn(contestant: Contestant) -> int:
    count = 1
    while (seconds := _turn(contestant, count)) * count < TURN_SECONDS / 4:
        count *= 4
    return max(1, round(TURN_SECONDS / seconds))


def _turn(contestant: Contestant, count: int) -> float:
    with contestant.context():
        contestant.call()  # refills the caches that the last contestant took over
        contestant.settle()
        return (timeit(contestant.call, number=count) + timeit(contestant.settle, number=1)) / count
