"""Rebuilds numpy's pickled arrays and scalars, of numeric types only, as views of the pickle's bytes."""

import math
from typing import Any

import numpy as np

from ..._arrays import Array
from .checks import RefusalError, expect, fields, sizes
from .pickles import Call, Global, is_call

LARGEST = np.finfo(np.float32).max
_TYPES = ("b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")


def array(value: Any, what: str) -> Array:
    """Python's own numbers count as arrays without axes."""
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 1 << 63):
        return np.array(value)
    if _is_numpy(value, "multiarray", "scalar"):
        kind, data = fields(value.arguments, 2, what)
        return _view(data, kind, (), False, what)
    if _is_numpy(value, "multiarray", "_reconstruct"):
        _, shape, kind, fortran, data = fields(value.state, 5, what)
        return _view(data, kind, shape, fortran is True, what)
    if _is_numpy(value, "numeric", "_frombuffer"):
        data, kind, shape, order = fields(value.arguments, 4, what)
        result = _view(data, kind, shape, order == "F", what)
        if order != "K":
            return result
        axes = sizes(fields(value.arguments, 5, what)[4], what)
        if sorted(axes) == list(range(result.ndim)):
            return result.transpose(axes)
    raise RefusalError(f"{what} is missing or not numeric")


def number(value: object, what: str) -> float:
    result = array(value, what)
    if result.size != 1 or np.isnan(result).any():
        raise RefusalError(f"{what} is not a number")
    return float(result.item())


def is_finite(values: Array) -> bool:
    """In float32, in which the policy computes."""
    return bool((np.abs(values) <= LARGEST).all())


def dtype(value: Any, what: str) -> np.dtype[Any]:
    if is_call(value, Global("numpy", "dtype")):
        (code,), (_, order) = fields(value.arguments, 1, what), fields(value.state, 2, what)
        if code in _TYPES and order in ("<", ">", "|"):
            result: np.dtype[Any] = np.dtype(order + code)
            return result
    raise RefusalError(f"{what} is not of a numeric type")


def _is_numpy(value: object, module: str, name: str) -> bool:
    return is_call(value, Global(f"numpy.core.{module}", name), Global(f"numpy._core.{module}", name))


def _view(data: object, kind: object, shape: object, fortran: bool, what: str) -> Array:
    element, axes, raw = dtype(kind, what), sizes(shape, what), _bytes(data, what)
    if not raw or math.prod(axes) * element.itemsize != len(raw):
        raise RefusalError(f"{what} has shape {axes} but {len(raw)} bytes")
    return np.frombuffer(raw, element).reshape(axes, order="F" if fortran else "C")


def _bytes(value: object, what: str) -> bytes:
    if isinstance(value, Call) and value.callee == Global("_codecs", "encode"):  # as protocol 2 has them
        return expect(fields(value.arguments, 1, what)[0], str, what).encode("latin-1", "replace")
    return expect(value, bytes, what)
