"""The inputs and the result that all readers share. A "source" is the file or module being imported."""

import io
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any

from numpy.typing import ArrayLike

from .._arrays import Array
from .._bridge import File, control, core, encode_path, request
from .._bridge.buffers import Buffer
from .._errors import ArgumentError, FileError, ForbiddenFileError, MissingFileError
from .._model.model import Model
from ..nn import Layer
from . import foreign

# The size limit for a stream, and for the members that we decompress from an archive.
MAX_BYTES = 2 << 30


@dataclass(frozen=True)
class Source:
    """An open file, which can seek and starts at 0."""

    name: str
    stream: IO[bytes]
    size: int
    path: str | None
    """None for a file object."""

    def error(self, cause: str) -> FileError:
        return FileError(f"cannot load {self.name}: {cause}")

    def wrong_option(self, option: str, files: str) -> ArgumentError:
        return ArgumentError(f"{option} is for {files}, and {self.name} is not one")

    def read(self, count: int = -1, offset: int = 0) -> bytes:
        self.stream.seek(offset)
        return self.stream.read(count)

    def format(self) -> str:
        """Recognise the content. The core reads or refuses all but "hdf5", "onnx" and "zip"."""
        return str(control(core.Recognize, self.size, request(**self.location())))

    def location(self) -> dict[str, object]:
        """Return the fields by which a request to the core names this file, or carries it."""
        if self.path is None:
            return {"bytes": Buffer(self.read()), "label": self.name}
        return {"path": encode_path(self.path)}


@dataclass(frozen=True)
class Placement:
    """The dtype, device and capability that the imported model should have."""

    dtype: str | None
    """None keeps the file's dtype."""
    device: str
    capability: str


@dataclass(frozen=True)
class Choices:
    """The arguments of `load` and `from_torch` that say how to interpret a graph or a torch module."""

    outputs: tuple[str | int, ...] | None = None
    time_major: bool = False
    not_state: tuple[str, ...] = ()
    input_shapes: tuple[tuple[int, ...], ...] = ()


@dataclass(frozen=True)
class Training:
    """The arguments of `load` that supply what a training checkpoint does not record."""

    activation: str | None = None
    output_activation: str | None = None
    config: File | Mapping[str, object] | None = None
    action_bounds: tuple[Array, Array] | None = None

    def refuse_for(self, source: Source) -> None:
        for name, value in vars(self).items():
            if value is not None:
                raise source.wrong_option(name, "training checkpoints")


@dataclass(frozen=True)
class Imported:
    model: Model
    notes: Sequence[str] = field(default=())
    """Warnings about what the model leaves out. A wrong result must be an error instead."""


def build(
    layers: Layer,
    input_shapes: Sequence[Sequence[int]],
    parameters: Mapping[str, ArrayLike],
    placement: Placement,
) -> Model:
    """Make a model with the given parameters. Those left out keep their initial values."""
    model = Model(
        layers,
        list(input_shapes),
        dtype=placement.dtype or "float32",
        device=placement.device,
        capability=placement.capability,
    )
    model.load_state_dict({**model.state_dict(), **parameters})
    return model


def one_if_equal(values: Array) -> Array:
    """Shorten a layer's setting to one number if it is the same for every feature."""
    return values[:1] if (values == values[0]).all() else values


@contextmanager
def opened(file: File) -> Iterator[Source]:
    """Open a path, or take the rest of a file object, which stays open."""
    if not isinstance(file, str | bytes | os.PathLike):
        yield _from_stream(file)
        return
    path = os.fsdecode(file)
    with _open_regular(path) as stream:
        yield Source(printable(path), stream, os.fstat(stream.fileno()).st_size, path)


def printable(name: str) -> str:
    """Keep a file's name from breaking a message, or the terminal that shows it."""
    return name if name.isprintable() else ascii(name)[1:-1]


def _open_regular(path: str) -> IO[bytes]:
    name = printable(path)
    try:
        # Looks first, since opening a pipe or a device blocks or has effects.
        mode = os.stat(path).st_mode
        if stat.S_ISREG(mode):
            return open(path, "rb")
    except OSError as error:
        kinds = {FileNotFoundError: MissingFileError, PermissionError: ForbiddenFileError}
        hint = _with_a_suffix(path) if isinstance(error, FileNotFoundError) else ""
        cause = str(error.strerror).lower()
        raise kinds.get(type(error), FileError)(f"cannot load {name}: {cause}{hint}") from None
    except ValueError as error:
        raise FileError(f"cannot load {name}: {error}") from None
    if stat.S_ISDIR(mode):
        raise FileError(f"cannot load {name}: {foreign.of_folder(path)}")
    raise FileError(f"cannot load {name}: it is a pipe, socket or device, not a regular file")


def _with_a_suffix(path: str) -> str:
    """Stable-Baselines3 adds ".zip" to the name that it is given, so its users leave suffixes out."""
    names = [path + suffix for suffix in (".safetensors", ".zip", ".onnx", ".tar", ".h5")]
    found = " or ".join(printable(name) for name in names if os.path.isfile(name))
    return f"; did you mean {found}?" if found else ""


def _from_stream(file: Any) -> Source:
    if not hasattr(file, "read") or isinstance(file, io.TextIOBase):
        raise ArgumentError(f"expected a path or a file opened in binary mode, got {type(file).__name__}")
    name = getattr(file, "name", None)
    name = printable(name) if isinstance(name, str) and name else "the file object"
    data = io.BytesIO()
    try:
        while data.tell() <= MAX_BYTES and (part := file.read(1 << 24)):
            data.write(part)
    except MemoryError:
        raise
    except Exception as error:  # A decompressing stream raises errors of its own.
        raise FileError(f"cannot load {name}: reading it failed: {error}") from error
    if data.tell() > MAX_BYTES:
        raise FileError(f"cannot load {name}: a file object may hold at most {MAX_BYTES >> 30} GiB")
    return Source(name, data, data.tell(), None)
