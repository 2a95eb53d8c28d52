"""Turns what users pass into arrays that the core can read in place."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._bridge import control, core, native
from .._errors import ArgumentError, NotFiniteError, OutOfMemoryError, ShapeError

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

# Copies of at least this many elements first check for free memory. For them the check is cheap.
_LARGE = 1 << 24


def dtype_name(dtype: DTypeLike) -> str:
    try:
        name = "None" if dtype is None else np.dtype(dtype).name
    except (TypeError, ValueError, SyntaxError):
        name = repr(dtype)
    if name not in ("float32", "float64"):
        raise ArgumentError(f"dtype: expected float32 or float64, got {name}")
    return name


def numeric(name: str, value: Any) -> Array:
    """View or convert anything that holds real numbers."""
    if type(value) is not np.ndarray:
        given = value
        try:
            value = np.asarray(_detached(value) if hasattr(value, "detach") else value)
        except (TypeError, ValueError, RuntimeError) as error:
            raise ArgumentError(f"{name}: expected an array of real numbers: {error}") from None
        # numpy imports its masked arrays on first use.
        if "numpy.ma" in sys.modules and _masked(given, value.ndim):
            raise ArgumentError(f"{name}: the array has masked entries; fill them first")
    if value.dtype.kind not in "biuf":
        raise ArgumentError(f"{name}: expected an array of real numbers, got dtype {value.dtype}")
    return value  # type: ignore[no-any-return]


def _masked(value: Any, rank: int) -> bool:
    """Whether any entry is masked, also in a list of rows, whose masks numpy would drop.

    A single masked number needs no check, since numpy turns it into NaN.
    """
    if not isinstance(value, (list, tuple)):
        return hasattr(value, "mask") and bool(np.ma.is_masked(value))
    for row in value if rank > 1 else ():
        # Skip the call for a plain row of numbers, since it would slow a control loop down.
        if (rank > 2 or type(row) is not list) and _masked(row, rank - 1):
            return True
    return False


def _detached(tensor: Any) -> Any:
    # numpy has no bfloat16, and float32 holds each of its values exactly.
    return (
        tensor.detach().float() if str(getattr(tensor, "dtype", "")) == "torch.bfloat16" else tensor.detach()
    )


def readable(name: str, value: Any, dtype: np.dtype[Any]) -> Array:
    """Return an aligned, C-contiguous array of dtype, copying only if value is not one."""
    array = value if type(value) is np.ndarray else numeric(name, value)
    return array if native.is_plain(array, dtype.num) else copy(name, numeric(name, array), dtype)


def copy(name: str, array: Array, dtype: np.dtype[Any]) -> Array:
    result = empty(array.shape, dtype)
    if result.size >= _LARGE:
        control(core.CheckWritable, result.ctypes.data, result.nbytes)
    if array.itemsize <= dtype.itemsize:
        result[...] = array
        return result
    try:
        with np.errstate(all="ignore", over="raise"):
            result[...] = array
    except FloatingPointError:
        largest = np.abs(array[np.isfinite(array)]).max()
        raise NotFiniteError(
            f"{name}: {largest:.3g} is too large for {dtype}; use a float64 model, or scale it down"
        ) from None
    return result


def writable(out: object, dtype: np.dtype[Any]) -> Array:
    if not isinstance(out, np.ndarray):
        raise ArgumentError(f"out: expected a numpy array, got {type(out).__name__}")
    if out.dtype != dtype:
        raise ArgumentError(f"out: expected dtype {dtype}, got {out.dtype}")
    if not (out.flags.c_contiguous and out.flags.aligned and out.flags.writeable):
        raise ArgumentError("out: expected a writable, aligned, C-contiguous array")
    return out


def empty(shape: Shape, dtype: np.dtype[Any]) -> Array:
    try:
        return native.empty(shape, dtype.num)  # type: ignore[no-any-return]
    except MemoryError as error:
        raise OutOfMemoryError(str(error)) from None
    except ValueError as error:
        raise ShapeError(f"cannot make an array of shape {list(shape)}: {error}") from None
