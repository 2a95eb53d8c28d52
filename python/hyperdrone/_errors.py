"""The exceptions. Pickles refer to the private subclasses by this module's name, so it cannot be renamed."""

from collections.abc import Iterator
from contextlib import contextmanager


class Error(Exception):
    """The base class of every exception that hyperdrone raises."""


class ShapeError(Error, ValueError):
    """An array, mask, state or layer has the wrong shape."""


class ArgumentError(Error, ValueError, TypeError):
    """An argument has the wrong type or an invalid value."""


class FileError(Error, ValueError):
    """A file is damaged, is in an unsupported format, or cannot be read or written."""


class NotFiniteError(Error, ValueError, FloatingPointError):
    """A gradient, parameter or input is NaN or infinite where it must be finite."""


class CallOrderError(Error, RuntimeError):
    """A call was made at the wrong time, such as a backward pass before any forward pass."""


class CapabilityError(Error, RuntimeError):
    """The model's `capability` does not allow the call."""


class DeviceError(Error, RuntimeError):
    """A device is missing, has failed, or cannot be used in this process."""


# These also inherit from the built-in exception that Python programs already catch.


class MissingFileError(FileError, FileNotFoundError):
    pass


class ForbiddenFileError(FileError, PermissionError):
    pass


class OutOfMemoryError(DeviceError, MemoryError):
    pass


class UnknownNameError(ArgumentError, KeyError):
    __str__ = Exception.__str__  # KeyError would put the message in quotes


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
    """Turn a MemoryError from Python or numpy into OutOfMemoryError. Also works as a decorator."""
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
