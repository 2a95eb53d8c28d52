"""Calls into the core, which is the Go library, through the bindings that gopy generates.

The shim is the C code in bindings/shim. It makes the frequent calls without going through gopy.
"""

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

# A call with at least this many multiply-adds releases the GIL, so that other Python threads can run.
LONG_CALL = 2_000_000


def control(function: Callable[..., Any], *arguments: object) -> Any:
    """Call one of gopy's functions."""
    try:
        return native.control(function, arguments)
    except OutOfMemoryError:
        # Python's garbage collector does not know how much memory the models in unreachable cycles hold.
        if not gc.collect():
            raise
    return native.control(function, arguments)


def create(function: Callable[..., Any], *arguments: object, parent: object = None) -> tuple[Any, Any]:
    """Call a gopy function that creates an object. Return the object's handle and the function's result.

    The handle is made first, so that an interrupt cannot leave the object without an owner. For a state or
    an optimizer, `parent` is the handle of its model, or of another state or optimizer of that model.
    """
    handle, address = native.new_handle(parent)
    return handle, control(function, address, *arguments)


def publish(namespace: dict[str, Any]) -> None:
    """Set `__module__` of everything that a public module exports, so that pickles use the public name."""
    for name in namespace["__all__"]:
        if not isinstance(namespace[name], ModuleType):
            namespace[name].__module__ = namespace["__name__"]


class _Request(str):
    fields: object


def request(**fields: object) -> str:
    """Encode arguments for the core as JSON. The result keeps alive any `Buffer` among them."""
    text = _Request(json.dumps(fields, default=_as_python_number))
    text.fields = fields
    return text


def _as_python_number(value: object) -> object:
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return value.item()
    raise ArgumentError(f"cannot use {value!r} as a setting")


def encode_path(path: Path) -> str:
    try:
        return base64.b64encode(os.fsencode(path)).decode()
    except (TypeError, UnicodeError):
        raise ArgumentError(f"expected a path, got {path!r}") from None
