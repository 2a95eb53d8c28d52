"""Validates single arguments. Each function takes the argument's name, for the error message."""

import numbers
import operator
from typing import Any

import numpy as np

from ._errors import ArgumentError

# Python and numpy count these as integers.
_NOT_NUMBERS = (bool, np.timedelta64)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ArgumentError(f"{name}: expected True or False, got {value!r}")
    return bool(value)


def integer(name: str, value: Any, least: int = -(2**63), most: int = 2**63 - 1) -> int:
    if isinstance(value, _NOT_NUMBERS) or not isinstance(value, numbers.Integral):
        raise ArgumentError(f"{name}: expected an integer, got {value!r}")
    if not least <= operator.index(value) <= most:
        raise ArgumentError(f"{name}: expected an integer from {least} to {most}, got {value}")
    return operator.index(value)


def real(name: str, value: Any, *, positive: bool = False) -> float:
    # A plain float skips the abstract class's slow check, which is noticeable in a small Polyak update.
    is_real = type(value) is float or (
        isinstance(value, numbers.Real) and not isinstance(value, _NOT_NUMBERS)
    )
    # Convert first: comparing a float32 or float16 with this bound would warn of overflow.
    if not (is_real and abs(float(value) if isinstance(value, np.floating) else value) < 2.0**1023):
        raise ArgumentError(f"{name}: expected a finite number, got {value!r}")
    if positive and value <= 0:
        raise ArgumentError(f"{name}: expected a positive number, got {value!r}")
    return float(value)
