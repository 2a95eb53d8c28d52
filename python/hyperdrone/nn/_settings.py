"""Checks each setting of a description by its annotation, and gives it one canonical form.

The core checks ranges and names when a model is built, where it knows the layer's path.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from .._checks import flag, integer, real
from .._errors import ArgumentError

Pair: TypeAlias = int | tuple[int, int]
Ord: TypeAlias = float | Literal["inf"]
Numbers: TypeAlias = float | Sequence[float] | np.ndarray[Any, Any]


def _items(name: str, value: Any) -> tuple[Any, ...]:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if not isinstance(value, tuple | list | range):
        raise ArgumentError(f"{name}: expected a tuple, got {value!r}")
    return tuple(value)


def _is_one(value: object) -> bool:
    return not isinstance(value, tuple | list | range) and getattr(value, "ndim", 0) == 0


def _integers(name: str, value: Any) -> tuple[int, ...]:
    return tuple(integer(name, item) for item in _items(name, value))


def _pair(name: str, value: Any) -> Pair:
    pair = (integer(name, value),) * 2 if _is_one(value) else _integers(name, value)
    if len(pair) != 2:
        raise ArgumentError(f"{name}: expected a size or (vertical, horizontal), got {value!r}")
    return pair[0] if pair[0] == pair[1] else (pair[0], pair[1])


def _numbers(name: str, value: Any) -> float | tuple[float, ...]:
    items = (np.asarray(value).item(),) if _is_one(value) else _items(name, value)
    if not items:
        raise ArgumentError(f"{name}: expected a number or one for each feature, got none")
    return real(name, items[0]) if len(items) == 1 else tuple(real(name, item) for item in items)


def _ord(name: str, value: Any) -> Ord:
    """Accept a norm's order as a number or as the text that the core uses, since JSON has no infinity."""
    orders: dict[object, Ord] = {1: 1, 2: 2, math.inf: "inf", "1": 1, "2": 2, "inf": "inf"}
    plain = isinstance(value, str | int | float | np.number) and not isinstance(value, bool | np.timedelta64)
    if not plain or value not in orders:
        raise ArgumentError(f"{name}: expected 1, 2 or math.inf, got {value!r}")
    return orders[value]


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise ArgumentError(f"{name}: expected a name, got {value!r}")
    return value


_CHECKS: dict[Any, Callable[[str, Any], object]] = {
    int: integer,
    float: real,
    str: _text,
    bool: flag,
    Pair: _pair,
    Numbers: _numbers,
    Ord: _ord,
    Sequence[int]: _integers,
    Sequence[Sequence[int]]: lambda name, value: tuple(_integers(name, item) for item in _items(name, value)),
    Sequence[str]: lambda name, value: tuple(_text(name, item) for item in _items(name, value)),
    tuple[str, ...]: lambda name, value: tuple(_text(name, item) for item in value),
}
_OPTIONAL = {annotation | None: check for annotation, check in _CHECKS.items()}


def canonical(annotation: Any, name: str, value: object) -> object:
    """Check a setting. Inner layers, whose annotations are not listed here, pass through."""
    if annotation in _OPTIONAL:
        return None if value is None else _OPTIONAL[annotation](name, value)
    return _CHECKS[annotation](name, value) if annotation in _CHECKS else value


def for_core(annotation: Any, value: object) -> object:
    """Convert a single number to the list or the text that the core expects for this setting."""
    if annotation is Ord:
        return str(value)
    if isinstance(value, int | float):
        if annotation in (Pair, Pair | None):
            return (value, value)
        if annotation in (Numbers, Numbers | None):
            return (value,)
    return value
