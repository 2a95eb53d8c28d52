"""The user's own path to follow, from an array or a CSV file."""

import os
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .. import _arrays
from .._arrays import Array
from .._bridge import Path
from .._errors import ShapeError
from .._formats.source import opened
from . import _csv

PathLike: TypeAlias = ArrayLike | Path

_COLUMNS = ("t", "x", "y", "z")


def waypoints(path: PathLike) -> Array:
    """Return float64 rows of t, x, y and z. The core checks the numbers."""
    rows = _read(path) if isinstance(path, str | bytes | os.PathLike) else path
    array = _arrays.readable("path", rows, np.dtype(np.float64))
    if array.ndim != 2 or array.shape[1] != len(_COLUMNS) or len(array) == 0:
        raise ShapeError(f"path: expected rows of t, x, y and z, got shape {list(array.shape)}")
    return array


def _read(file: Path) -> list[list[float]]:
    with opened(file) as source, _csv.lines(source) as lines:
        return _parse(lines)


def _parse(lines: list[str]) -> list[list[float]]:
    columns, width = list(range(len(_COLUMNS))), len(_COLUMNS)
    rows: list[list[float]] = []
    mark = _csv.DecimalMark()
    for number, line in enumerate(lines, 1):
        # numpy writes its header as a comment.
        cells = _csv.cells(line.lstrip("# "))
        names = ["t" if cell.lower() == "time" else cell.lower() for cell in cells]
        if not rows and all(names.count(column) == 1 for column in _COLUMNS):
            columns, width = [names.index(column) for column in _COLUMNS], len(names)
        elif any(cells) and not line.lstrip().startswith("#"):
            if len(cells) != width:
                raise ValueError(f"line {number}: expected {width} columns, got {len(cells)}; {_LAYOUT}")
            numbers = [cells[column] for column in columns]
            mark.check(number, numbers)
            try:
                rows.append([_csv.number(cell) for cell in numbers])
            except ValueError:
                raise ValueError(f"line {number}: expected numbers, got {line[:80]!r}; {_LAYOUT}") from None
    if not rows:
        raise ValueError(f"it has no rows; {_LAYOUT}")
    return rows


_LAYOUT = "the columns are t, x, y and z, in that order or under a header with those names"
