"""The possible interpretations ("readings") of which input axes are batch and time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..._arrays import Array
from ..program import Input


@dataclass(frozen=True)
class Axes:
    time: int | None
    batch: int | None
    steps: int = 1
    size: int = 1
    free: bool = False
    """Whether a size is a trial value for one that the program leaves free."""

    @property
    def leading(self) -> int:
        return (self.time is not None) + (self.batch is not None)

    @property
    def batch_first(self) -> bool:
        return self.time == 1

    def rows(self) -> Array:
        return np.arange(self.steps * self.size).reshape(self.steps, self.size)

    def shape_of(self, source: Input) -> tuple[int, ...] | None:
        """Return an input's shape with numbers for the free sizes, or None if it does not fit."""
        sizes = {self.time: self.steps, self.batch: self.size}
        shape = tuple(sizes.get(a, -1) if isinstance(n, str) else n for a, n in enumerate(source.shape))
        fits = len(shape) >= self.leading and all(n == sizes.get(a, n) and n > 0 for a, n in enumerate(shape))
        return shape if fits else None


def sized(time: int | None, batch: int | None, inputs: list[Input], free: tuple[int, int]) -> Axes | None:
    """Take the sizes from the inputs, or from `free` (steps, batch size) where they are not fixed."""
    sizes, guessed = [], False
    for axis, default in zip((time, batch), free, strict=True):
        fixed = [1] if axis is None else [n for x in inputs for n in x.shape[axis:][:1] if isinstance(n, int)]
        sizes.append(fixed[0] if fixed else default)
        guessed |= not fixed and default > 1
    axes = Axes(time, batch, sizes[0], sizes[1], guessed)
    return axes if all(axes.shape_of(x) is not None for x in inputs) else None


def readings(
    inputs: list[Input], *, cells: bool, stateful: bool, images: bool, windows: bool, attends: bool
) -> Iterator[tuple[int | None, int | None, bool]]:
    """Yield (time axis, batch axis, whether the output must have both in front), the likeliest first.

    With `windows`, a cell may run over an axis of each row.
    """
    rank = min(len(x.shape) for x in inputs)
    first_free = any(isinstance(n, str) for x in inputs for n in x.shape[:1])
    sequences = [(0, 1, False), (1, 0, False)] if rank >= 3 or (rank == 2 and not stateful) else []
    batched = [(None, 0, False)] if first_free or any(len(x.shape) >= 2 for x in inputs) else []
    if stateful:
        yield from batched + sequences if rank == 4 else sequences + batched
    elif cells:
        yield from [(0, 1, True)] * (rank >= 3) + batched * windows + sequences
    else:
        yield from batched
        if rank >= 3 and all(isinstance(x.shape[1], str) for x in inputs):
            yield 0, 1, True
    if cells and rank >= 2:
        yield 0, None, False
    different = len({x.shape[:1] for x in inputs}) > 1
    # Attention on [tokens, 1, features] has a single row, which is the whole array.
    tokens_first = attends and rank == 3 and all(x.shape[1] == 1 for x in inputs)
    if rank < 2 or different or (images and rank == 3) or tokens_first:
        yield None, None, False
