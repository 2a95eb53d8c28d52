"""Reads flight logs that are CSV with named columns."""

import math
import re

import numpy as np

from ..._formats.source import Source
from .. import _csv
from .log import CUT, GRAVITY, Floats, Log
from .sd_card import FULL_PWM, PLACES

_COLUMNS = ("t", "acc_x", "acc_y", "acc_z", "gyro_x", "gyro_y", "gyro_z", "m1", "m2", "m3", "m4")
_LAYOUT = f"a CSV log has a header with {', '.join(_COLUMNS)}"

# Each kind of column's other names, and its units. Both are compared without case and punctuation.
_NAMES = {
    "t": "t|time|timestamp",
    "acc_": "(?:a|acc|accel|accelerometer)([xyz])",
    "gyro_": "(?:g|gyr|gyro)([xyz])",
    "m": "(?:m|motor|motorm)([1-4])",
}
_UNITS = {
    "t": {"s": 1, "ms": 1e-3, "us": 1e-6, "μs": 1e-6},
    "acc_": {"m/s2": 1, "g": GRAVITY},
    "gyro_": {"rad/s": 1, "deg/s": math.pi / 180, "°/s": math.pi / 180},
    "m": {"0-1": 1, "%": 0.01},
}
# In a file that is not UTF-8, a unit's μ, ² or ° is unreadable, but the rest still identifies it.
_MENDED = {f"{_csv.UNREADABLE}s": "us", f"m/s{_csv.UNREADABLE}": "m/s2", f"{_csv.UNREADABLE}/s": "deg/s"}
_CRAZYFLIE_UNITS = {"t": 1e-3, "acc_": GRAVITY, "gyro_": math.pi / 180, "m": 1 / FULL_PWM}
_HEADER_LINES = 100
_FASTEST = 40_000  # rows a second: more than any gyro gives, and less than 50 Hz with s taken for ms


def read(source: Source) -> Log:
    with _csv.lines(source) as lines:
        start, header = _header(lines)
        crazyflie = any(cell.lower() == "motor.m1" for cell in header)
        places, scales = zip(*(_column(name, header, crazyflie) for name in _COLUMNS), strict=True)
        # A column of remarks may hold the other delimiters.
        delimiter = _csv.delimiter_of(lines[start - 1])
        while not lines[-1].strip("\0 \t"):
            lines.pop()
        cut = len(lines) > start and _is_cut(lines[-1], delimiter, max(places))
        rows = _rows(lines[: -1 if cut else None], start, delimiter, places, len(header)) * scales
        times = rows[np.isfinite(rows[:, 0]), 0]
        if len(times) and 0 < np.ptp(times) < len(times) / _FASTEST:
            raise ValueError(
                f"its {len(times)} rows span only {np.ptp(times):.3g} s; name the unit of t, as in t (s)"
            )
    return Log(
        source.name,
        rows[:, :4],
        rows[:, [0, 4, 5, 6]],
        rows[:, [0, 7, 8, 9, 10]],
        command="pwm" if crazyflie else "",
        places=PLACES if crazyflie else None,
        notes=(f"{CUT} in line {len(lines)}",) if cut else (),
        faster="log them more often, or if t is not in seconds, name its unit, as in t (ms)",
    )


def _meaning(cell: str) -> tuple[str, str]:
    """Return the column that a cell of the header names, or "", and its unit."""
    name, unit = [*re.split(r"[(\[]", cell.casefold(), maxsplit=1), ""][:2]
    for kind, pattern in _NAMES.items():
        if match := re.fullmatch(pattern, re.sub(r"[\W_]", "", name)):
            unit = re.sub(r"[\s^)\]]", "", unit).replace("²", "2")
            return kind + "".join(match.groups()), _MENDED.get(unit, unit)
    return "", ""


def _header(lines: list[str]) -> tuple[int, list[str]]:
    """Return the header's line number and cells. A title may come before it."""
    missing = list(_COLUMNS)
    for number, line in enumerate(lines[:_HEADER_LINES], 1):
        cells = _csv.cells(line.lstrip("# "))
        found = {_meaning(cell)[0] for cell in cells}
        missing = min(missing, [name for name in _COLUMNS if name not in found], key=len)
        if not missing:
            return number, cells
    if len(missing) == len(_COLUMNS):
        raise ValueError(f"expected a Crazyflie's SD-card log, a ULog or CSV; {_LAYOUT}")
    raise ValueError(f"it has no column {', '.join(missing)}; {_LAYOUT}")


def _column(name: str, header: list[str], crazyflie: bool) -> tuple[int, float]:
    """Return a column's place, and the factor that gives SI units."""
    place, *others = (i for i, cell in enumerate(header) if _meaning(cell)[0] == name)
    if others:
        raise ValueError(
            f"both {header[place]!r:.40} and {header[others[0]]!r:.40} could be {name}; rename one"
        )
    kind, unit = name.rstrip("xyz1234"), _meaning(header[place])[1]
    if not unit:
        return place, _CRAZYFLIE_UNITS[kind] if crazyflie else 1
    if unit not in _UNITS[kind]:
        raise ValueError(f"the unit of {header[place]!r:.40} must be one of {', '.join(_UNITS[kind])}")
    return place, _UNITS[kind][unit]


def _is_cut(line: str, delimiter: str, last_place: int) -> bool:
    cells = _csv.cells(line.rstrip("\0"), delimiter)
    if not cells or not re.match(r"[-\d.,]", cells[0]):
        return False
    return len(cells) <= last_place or "\0" in line or cells[last_place].endswith(("-", "e"))


def _rows(lines: list[str], start: int, delimiter: str, places: tuple[int, ...], width: int) -> Floats:
    rows: list[list[float]] = []
    latest, mark = -math.inf, _csv.DecimalMark()
    for number, line in enumerate(lines[start:], start + 1):
        cells = _csv.cells(line, delimiter)
        if not any(cells) or line.lstrip().startswith("#"):
            continue
        if len(cells) <= max(places) or any(cells[width:]):
            raise ValueError(f"line {number}: expected {width} columns, got {len(cells)}")
        mark.check(number, [cells[place] for place in places])
        row = []
        for name, place in zip(_COLUMNS, places, strict=True):
            try:
                # A cell is empty where its sensor has nothing new.
                row.append(_csv.number(cells[place] or "nan"))
            except ValueError:
                raise ValueError(
                    f"line {number}: expected a number for {name}, got {cells[place]!r:.40}"
                ) from None
        if row[0] < latest:
            raise ValueError(
                f"line {number}: t goes back from {latest} to {row[0]}; give each log its own file"
            )
        latest = max(latest, row[0])
        rows.append(row)
    if not rows:
        raise ValueError("it has no rows below its header")
    return np.array(rows)
