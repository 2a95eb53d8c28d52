"""Indices that are views of the array 0, 1, 2, ..., so that their strides alone determine their contents.

This saves time on camera images, which have millions of elements and are mostly just transposed. A copy of
such a view is an ordinary index, which gives the same results more slowly.
"""

import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._arrays import Array

_PIECE = 1 << 15


class _Numbers(np.ndarray[Any, Any]):
    """Marks the read-only memory of 0, 1, 2, ..."""


_longest: Callable[[], _Numbers | None] = lambda: None  # noqa: E731


def counting(shape: Sequence[int]) -> Array:
    """Return 0, 1, 2, ... in that shape. The memory is shared, for as long as any view of it lives."""
    global _longest
    size, numbers = math.prod(shape), _longest()
    if numbers is None or numbers.size < size:
        numbers = _Numbers(size, np.int64)  # It must own the memory, or views would not lead back to it.
        for start in range(0, size, _PIECE):
            numbers[start : start + _PIECE] = np.arange(start, min(start + _PIECE, size))
        numbers.flags.writeable = False
        _longest = weakref.ref(numbers)
    return np.asarray(numbers)[:size].reshape(shape)


def is_counting(index: Array) -> bool:
    """Whether an index is known to hold 0, 1, 2, ... in its own order."""
    owner: Any = index
    while type(owner) is np.ndarray:
        owner = owner.base
    return isinstance(owner, _Numbers) and index.flags.c_contiguous and index.ctypes.data == owner.ctypes.data


def slowest_first(index: Array) -> list[int] | None:
    """Return the axis order in which an index holds 0, 1, 2, ..., if known. Axes of size 1 come first."""
    axes = sorted(range(index.ndim), key=lambda a: -index.strides[a] if index.shape[a] > 1 else -math.inf)
    return axes if index.size and is_counting(index.transpose(axes)) else None
