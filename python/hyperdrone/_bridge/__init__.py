"""Calls into the package that gopy generates."""

import base64
import gc
import json
import os
from collections.abc import Callable
from types import ModuleType
from typing import IO, TYPE_CHECKING, Any, TypeAlias

import numpy as np

from .._core import _native as native
from .._core import core
from .._errors import ArgumentError, OutOfMemoryError

__all__ = [
    "LONG_CALL",
    "File",
    "Owner",
    "Path",
    "control",
    "core",
    "create",
    "encode_path",
    "native",
    "publish",
    "request",
]

Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
File: TypeAlias = Path | IO[bytes]

if TYPE_CHECKING:

    class Owner:
        """Holds a handle where the shim can read it directly."""

        _handle: Any

else:
    Owner = native.Owner

# From about this many multiply-adds, a call lets other Python threads run.
LONG_CALL = 2_000_000


def control(function: Callable[..., Any], *arguments: object) -> Any:
    """Call one of gopy's functions."""
    try:
        return native.control(function, arguments)
    except OutOfMemoryError:
        # Models in unreachable cycles hold memory that Python's collector does not weigh.
        if not gc.collect():
            raise
    return native.control(function, arguments)


def create(function: Callable[..., Any], *arguments: object, parent: object = None) -> tuple[Any, Any]:
    """Call one that makes an object, and return its handle and the function's result.

    The handle exists first, so that no interrupt leaves the object without an owner. For a state or
    an optimizer, parent is the handle of its model, or of another such.
    """
    handle, address = native.new_handle(parent)
    return handle, control(function, address, *arguments)


def publish(namespace: dict[str, Any]) -> None:
    """Make a public module the home of what it exports, so that pickles never name a private one."""
    for name in namespace["__all__"]:
        if not isinstance(namespace[name], ModuleType):
            namespace[name].__module__ = namespace["__name__"]


class _Request(str):
    fields: object


def request(**fields: object) -> str:
    """Write the JSON that carries structured arguments. It keeps alive the memory that they point to."""
    text = _Request(json.dumps(fields, default=_plain))
    text.fields = fields
    return text


def _plain(value: object) -> object:
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return value.item()
    raise ArgumentError(f"cannot use {value!r} as a setting")


def encode_path(path: Path) -> str:
    try:
        return base64.b64encode(os.fsencode(path)).decode()
    except (TypeError, UnicodeError):
        raise ArgumentError(f"expected a path, got {path!r}") from None
