"""The errors. Pickles of the private subclasses name this module, so it cannot move."""

from collections.abc import Iterator
from contextlib import contextmanager


class Error(Exception):
    """The base of every error that hyperdrone raises."""


class ShapeError(Error, ValueError):
    """An array, mask, state or layer has a shape that does not fit."""


class ArgumentError(Error, ValueError, TypeError):
    """An argument has a type or a value that cannot be used."""


class FileError(Error, ValueError):
    """A file is damaged, of an unknown kind, or cannot be read or written."""


class NotFiniteError(Error, ValueError, FloatingPointError):
    """A NaN or an infinity would have destroyed parameters."""


class CallOrderError(Error, RuntimeError):
    """A call needs another one first, as a backward pass needs a forward pass."""


class CapabilityError(Error, RuntimeError):
    """The model was built with a capability that does not allow the call."""


class DeviceError(Error, RuntimeError):
    """A device is missing, has failed, or cannot be used in this process."""


# These add the built-in that Python programs already catch.


class MissingFileError(FileError, FileNotFoundError):
    pass


class ForbiddenFileError(FileError, PermissionError):
    pass


class OutOfMemoryError(DeviceError, MemoryError):
    pass


class UnknownNameError(ArgumentError, KeyError):
    __str__ = Exception.__str__  # KeyError's would quote the sentence


class MissingPackageError(Error, ImportError):
    pass


class InternalError(Error, RuntimeError):
    pass


_KINDS: dict[str, type[Error]] = {
    "argument": ArgumentError,
    "capability": CapabilityError,
    "device": DeviceError,
    "file": FileError,
    "finite": NotFiniteError,
    "memory": OutOfMemoryError,
    "missing": MissingFileError,
    "order": CallOrderError,
    "permission": ForbiddenFileError,
    "shape": ShapeError,
}


@contextmanager
def own_memory_errors() -> Iterator[None]:
    """Raise Python's and numpy's MemoryError as ours. It also decorates functions."""
    try:
        yield
    except OutOfMemoryError:
        raise
    except MemoryError as error:
        raise OutOfMemoryError(str(error) or "out of memory") from None


def from_core(text: str) -> Error:
    """Turn the core's "kind: message" into an error. The C shim calls this too."""
    kind, _, message = text.partition(": ")
    return _KINDS.get(kind, InternalError)(message)
