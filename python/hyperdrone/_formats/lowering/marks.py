"""Tracks where a source's parameters end up in the model.

The source is lowered a second time, with each element of its parameters replaced by a unique number, its
*mark*. A mark survives any change of layout, but not arithmetic.
"""

import math

import numpy as np

from ..._arrays import Array

# A mark is 1 + (hash·2³¹ + position)/2⁴⁸, so that adding a bias and taking it away again is exact.
_POSITION_BITS, _BITS = 31, 48


class Marks:
    def __init__(self) -> None:
        self.size = 0
        self.names: list[str] = []
        self.fixed: set[str] = set()
        """Those of the names that stand for constants."""
        self._starts: list[int] = []

    def add(self, name: str, shape: tuple[int, ...]) -> Array:
        """Return the marks for a tensor."""
        positions = np.arange(self.size, self.size + math.prod(shape))
        self.names.append(name)
        self._starts.append(self.size)
        self.size += positions.size
        return _mark(positions).reshape(shape)

    def find(self, values: Array) -> Array | None:
        """Return each value's position among all that were added, or None unless all are marks."""
        if not ((values >= 1) & (values < 2)).all():
            return None
        positions = (values.astype(np.float64) * 2.0**_BITS).astype(np.int64) & ((1 << _POSITION_BITS) - 1)
        return positions if (positions < self.size).all() and (_mark(positions) == values).all() else None

    def owners(self, positions: Array) -> list[str]:
        counts = np.bincount(np.searchsorted(self._starts, positions.ravel(), "right") - 1)
        return [self.names[i] for i in np.flatnonzero(counts)]


def _mark(positions: Array) -> Array:
    hashes = ((positions + 1) * 2654435761 >> 15) & ((1 << (_BITS - _POSITION_BITS)) - 1)
    return np.asarray(1 + (hashes << _POSITION_BITS | positions) * 2.0**-_BITS)
