"""Arguments and results that may be on the host or on a GPU."""

from typing import Any, TypeAlias, TypeVar

import numpy as np

from .. import _arrays
from .._bridge import native
from .._errors import ArgumentError, ShapeError
from . import Array, Shape
from .gpu import GpuTensor
from .sources import LIBRARY_ERRORS, Source, explain, source_of

Operand: TypeAlias = Array | GpuTensor
_Rows = TypeVar("_Rows", Array, Operand)


def _check_place(name: str, source: Source, gpu: int | None, owner: str) -> None:
    if source.gpu != gpu:
        home = "cpu" if gpu is None else f"cuda:{gpu}"
        raise ArgumentError(f"{name}: it is on cuda:{source.gpu}, but the {owner} is on {home}")


def borrow(name: str, value: Any, source: Source) -> GpuTensor:
    try:
        tensor = source.read(value)
    except LIBRARY_ERRORS as error:
        raise explain(name, error) from None
    if not tensor.plain:
        raise ArgumentError(f"{name}: expected an aligned, C-contiguous array")
    return tensor


def readable(name: str, value: Any, dtype: np.dtype[Any], gpu: int | None, owner: str = "model") -> Operand:
    """Return the value in a form that the core can read. `gpu` is the owner's, or None for the host."""
    if type(value) is np.ndarray and native.is_plain(value, dtype.num):
        return value
    if (source := source_of(value)) is None:
        return _arrays.readable(name, value, dtype)
    _check_place(name, source, gpu, owner)
    return borrow(name, value, source)


def writable(out: Any, dtype: np.dtype[Any], gpu: int | None) -> Operand:
    if type(out) is np.ndarray or (source := source_of(out)) is None:
        return _arrays.writable(out, dtype)
    _check_place("out", source, gpu, "model")
    try:
        tensor = source.write(out)
    except LIBRARY_ERRORS as error:
        raise explain("out", error) from None
    if not (tensor.plain and tensor.writable):
        raise ArgumentError("out: expected a writable, aligned, C-contiguous float32 array")
    return tensor


def source_among(operands: tuple[Operand, ...]) -> Source | None:
    """Return the library of the first operand that is on a GPU. Results are arrays of that library."""
    for operand in operands:
        if type(operand) is GpuTensor:
            return operand.source  # type: ignore[no-any-return]
    return None


def empty(shape: Shape, dtype: np.dtype[Any], source: Source | None) -> tuple[Any, Operand]:
    """Allocate a result. Return the object to pass to `deliver`, and the operand that the core writes."""
    if source is None:
        array = _arrays.empty(shape, dtype)
        return array, array
    try:
        return source.empty(shape)
    except LIBRARY_ERRORS as error:
        raise explain("the result", error) from None


def deliver(result: Any, source: Source | None) -> Any:
    """Convert a finished result to the array type that the caller expects."""
    return result if source is None or result is None else source.deliver(result)


def on_host(name: str, value: Any) -> Array:
    """View or convert anything that holds real numbers, copying it from a GPU if need be."""
    if type(value) is not np.ndarray and (source := source_of(value)) is not None:
        try:
            value = source.to_host(value)
        except LIBRARY_ERRORS as error:
            raise explain(name, error) from None
    return _arrays.numeric(name, value)


def per_row(name: str, array: _Rows, shape: Shape) -> _Rows:
    """Accept one number for each row, with or without a last axis of size 1."""
    if array.shape != shape and array.shape != (*shape, 1):
        raise ShapeError(f"{name}: expected shape {list(shape)} or {[*shape, 1]}, got {list(array.shape)}")
    return array.reshape(shape)


def mask(name: str, value: Any, shape: Shape) -> Array:
    """Read a bool, integer or float mask, in which every nonzero number counts as true."""
    flags, numbers = _arrays.empty(shape, np.dtype(bool)), per_row(name, on_host(name, value), shape)
    if numbers.dtype.kind == "f" and np.count_nonzero(np.isnan(numbers, out=flags)):
        raise ArgumentError(f"{name}: the mask holds NaN")
    np.not_equal(numbers, 0, out=flags)
    return flags
