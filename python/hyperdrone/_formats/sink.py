"""Writes a finished file to a path or a file object."""

import io
import os
from collections.abc import Callable
from typing import Any

from .._bridge import File, control, core, encode_path, request
from .._bridge.buffers import Buffer, written
from .._errors import ArgumentError, FileError, own_memory_errors


def write_file(file: File, data: bytes) -> None:
    """Write to a file object or a path. If that fails, an existing file at the path is unchanged."""
    if isinstance(file, str | bytes | os.PathLike):
        control(core.WriteFile, request(path=encode_path(file), bytes=Buffer(data)))
    else:
        _write(file, data)


@own_memory_errors()
def save(file: File, writer: Callable[..., str], handle: object, about: int) -> None:
    """Write a file with one of the core's writers, which streams to a path. `about` estimates its size."""
    if isinstance(file, str | bytes | os.PathLike):
        control(writer, handle, request(path=encode_path(file)))
    else:
        _write(file, written(writer, handle, about)[0])


def _write(stream: Any, data: bytes) -> None:
    if not hasattr(stream, "write") or isinstance(stream, io.TextIOBase):
        raise ArgumentError(f"expected a path or a file opened in binary mode, got {type(stream).__name__}")
    rest = memoryview(data)
    try:
        while rest:
            # An unbuffered file may take only a part.
            count = stream.write(rest)
            if count == 0 or (count is None and isinstance(stream, io.RawIOBase)):
                raise BlockingIOError(f"it took only {len(data) - len(rest)} of {len(data)} bytes")
            rest = rest[len(rest) if count is None else count :]
    except (OSError, ValueError) as error:
        raise FileError(f"cannot write to the file object: {error}") from error
