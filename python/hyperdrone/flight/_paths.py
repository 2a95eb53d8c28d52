"""The user's own path to follow, from an array or a CSV file."""

import csv
import os
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .. import _arrays
from .._arrays import Array
from .._bridge import Path
from .._errors import FileError, ShapeError
from .._formats.source import opened

PathLike: TypeAlias = ArrayLike | Path

_COLUMNS = ("t", "x", "y", "z")
_MAX_BYTES = 64 << 20


def waypoints(path: PathLike) -> Array:
    """Return float64 rows of t, x, y and z. The core checks the numbers."""
    rows = _read(path) if isinstance(path, str | bytes | os.PathLike) else path
    array = _arrays.readable("path", rows, np.dtype(np.float64))
    if array.ndim != 2 or array.shape[1] != len(_COLUMNS) or len(array) == 0:
        raise ShapeError(f"path: expected rows of t, x, y and z, got shape {list(array.shape)}")
    return array


def _read(file: Path) -> list[list[float]]:
    with opened(file) as source:
        name, data = source.name, source.stream.read(_MAX_BYTES + 1)
    try:
        if len(data) > _MAX_BYTES:
            raise ValueError(f"a path's file may have at most {_MAX_BYTES >> 20} MiB")
        return _parse(data.decode("utf-8-sig"))
    except UnicodeError:
        raise FileError(f"cannot load {name}: expected CSV text in UTF-8") from None
    except (ValueError, csv.Error) as error:
        raise FileError(f"cannot load {name}: {error}") from None


def _parse(text: str) -> list[list[float]]:
    columns, width = list(range(len(_COLUMNS))), len(_COLUMNS)
    rows: list[list[float]] = []
    for number, line in enumerate(text.splitlines(), 1):
        # numpy writes its header as a comment.
        cells = _cells(line.lstrip("# "))
        names = ["t" if cell.lower() == "time" else cell.lower() for cell in cells]
        if not rows and all(names.count(column) == 1 for column in _COLUMNS):
            columns, width = [names.index(column) for column in _COLUMNS], len(names)
        elif any(cells) and not line.lstrip().startswith("#"):
            if len(cells) != width:
                raise ValueError(f"line {number}: expected {width} columns, got {len(cells)}; {_LAYOUT}")
            try:
                rows.append([float(cells[column]) for column in columns])
            except ValueError:
                raise ValueError(f"line {number}: expected numbers, got {line[:80]!r}; {_LAYOUT}") from None
    if not rows:
        raise ValueError(f"it has no rows; {_LAYOUT}")
    return rows


_LAYOUT = "the columns are t, x, y and z, in that order or under a header with those names"


def _cells(line: str) -> list[str]:
    # Where the decimal mark is a comma, spreadsheets separate with semicolons or tabs.
    delimiter = next((mark for mark in ";\t," if mark in line), None)
    if delimiter is None:
        return line.split()
    return [cell.strip().replace(",", ".") for cell in next(csv.reader([line], delimiter=delimiter))]
