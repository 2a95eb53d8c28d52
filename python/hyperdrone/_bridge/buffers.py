"""Passes files and arrays to the core by address. Copying them into the JSON could exhaust Go's memory."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _arrays
from .._arrays import Array
from . import control, request


class Buffer(dict[str, int]):
    """The field of a request that points the core to contiguous memory, and keeps that memory alive."""

    def __init__(self, data: bytes | Array) -> None:
        self._array = np.frombuffer(data, np.uint8) if isinstance(data, bytes) else data
        super().__init__(address=self._array.ctypes.data, size=self._array.nbytes)


def written(writer: Callable[..., str], handle: object, about: int, **fields: object) -> tuple[bytes, Any]:
    """Call one of the core's writers, and return the file's bytes and the writer's warnings.

    `about` estimates the size. If the file turns out much larger, the writer runs a second time.
    """
    size = about + (1 << 18)
    while True:
        space = _arrays.empty((size,), np.dtype(np.uint8))
        reply = json.loads(control(writer, handle, request(bytes=Buffer(space), **fields)))
        if (size := reply["size"]) <= space.size:
            return space[:size].tobytes(), reply.get("notes")
        del space
