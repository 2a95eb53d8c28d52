"""Finds the batch axes, which an example alone does not show: its batch may be 1, or equal another size."""

import itertools
import math
from contextlib import suppress

import torch
from torch import Tensor

from .calls import Batch, Trace
from .operators.recurrent import extent
from .subject import ModuleFailedError, Subject
from .trace import record

_MAX_GUESSES = 64


def retrace(subject: Subject, first: Trace) -> tuple[Trace, Batch] | None:
    """Trace again with a distinctive batch size. None if the module takes only the example's."""
    taken = {size for value in first.values() for size in value.shape if size}
    primes = (n for n in itertools.count(3) if all(n % k for k in range(2, math.isqrt(n) + 1)))
    prime = next(n for n in primes if all(size % n for size in taken))
    # Sequences and the states of nn.GRU and nn.LSTM have their batch second.
    guesses = itertools.product(*(range(2 if x.ndim > 2 else min(x.ndim, 1)) for x in subject.example))
    for axes in itertools.islice(guesses, _MAX_GUESSES):
        if len({x.shape[axis] for x, axis in zip(subject.example, axes, strict=True)}) > 1:
            continue
        with suppress(ModuleFailedError):
            trace = record(
                subject, [resized(x, axis, prime) for x, axis in zip(subject.example, axes, strict=True)]
            )
            if all(sizes[1] % prime == 0 for sizes in map(extent, trace.calls) if sizes):
                return trace, Batch(prime, axes)
    return None


def takes_sequences(subject: Subject, first: Trace) -> bool:
    """Whether a cell runs along the example's first axis, which a size of 1 would not reveal."""
    if not any(map(extent, first.calls)) or any(len(x) != 1 for x in subject.example):
        return False
    with suppress(ModuleFailedError):
        longer = record(subject, [resized(x, 0, 2) for x in subject.example])
        return any(sizes[0] == 2 for sizes in map(extent, longer.calls) if sizes)
    return False


def resized(x: Tensor, axis: int, size: int) -> Tensor:
    return x.index_select(axis, torch.arange(size) % x.shape[axis])
