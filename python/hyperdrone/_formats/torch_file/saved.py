"""Reads what torch.save wrote, in its zip format or the one before it."""

import io
import math
from collections.abc import Mapping, Sequence
from typing import IO, Any

import numpy as np

from ..._arrays import Array
from ..source import MAX_BYTES
from .checks import RefusalError, expect, fields, sizes
from .pickles import Global, Reader, Reference, is_call, name_of
from .zips import Zip

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGES = {
    "FloatStorage": "<f4",
    "DoubleStorage": "<f8",
    "HalfStorage": "<f2",
    "BFloat16Storage": "<u2",  # which numpy lacks
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ShortStorage": "<i2",
    "CharStorage": "i1",
    "ByteStorage": "u1",
    "BoolStorage": "?",
}
_TENSOR = Global("torch._utils", "_rebuild_tensor_v2")
_PARAMETERS = [Global("torch._utils", f"_rebuild_parameter{end}") for end in ("", "_with_state")]


class Saved:
    """An inert pickle, `root`, and the storages that its tensors point to."""

    def __init__(self, root: object, storages: Mapping[str, memoryview], size: int) -> None:
        """`size` is how many bytes of tensors may be taken in all."""
        self.root = root
        self._storages = storages
        self._bytes_left = size

    def tensor(self, value: object, what: str) -> Array:
        """Return a read-only view of a tensor or a parameter in `root`. bfloat16 becomes float32."""
        reference, offset, shape, strides = _arguments(value, what)
        key, kind = _storage(reference, what)
        data = expect(self._storages.get(key), memoryview, f"the storage of {what}")
        element = np.dtype(_STORAGES[kind])
        (offset,), shape, strides = sizes((offset,), what), sizes(shape, what), sizes(strides, what)
        if len(shape) != len(strides) or 0 in shape:
            raise RefusalError(f"{what} has impossible sizes")
        last = offset + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
        if (last + 1) * element.itemsize > len(data):
            raise RefusalError(f"{what} reaches beyond its storage")
        # Overlapping views could otherwise make a huge model of a small file.
        self._bytes_left -= math.prod(shape) * element.itemsize
        if self._bytes_left < 0:
            raise RefusalError(f"with {what}, the weights are larger than their file")
        return strided(data, element, offset, shape, strides)


def strided(
    data: bytes | memoryview,
    element: np.dtype[Any],
    offset: int,
    shape: Sequence[int],
    strides: Sequence[int],
) -> Array:
    """View a storage. The offset and strides count elements. "<u2" means bfloat16, and becomes float32."""
    steps = [stride * element.itemsize for stride in strides]
    view: Array = np.ndarray(shape, element, data, offset * element.itemsize, steps)
    return np.asarray(view.astype(np.uint32) << 16).view(np.float32) if element == "<u2" else view


def is_tensor(value: object) -> bool:
    return is_call(value, _TENSOR, *_PARAMETERS)


def shape_of(value: object, what: str) -> tuple[int, ...]:
    return sizes(_arguments(value, what)[2], what)


def storage_of(value: object, what: str) -> tuple[str, str]:
    """Return the key of a tensor's storage, and torch's name for its dtype."""
    key, kind = _storage(_arguments(value, what)[0], what)
    return key, "bfloat16" if kind == "BFloat16Storage" else np.dtype(_STORAGES[kind]).name


def requires_grad(value: Any) -> bool:
    """For a value of which `is_tensor` holds."""
    return value.arguments[1 if is_call(value, *_PARAMETERS) else 4] is True


def is_legacy(head: bytes) -> bool:
    return head.startswith(b"\x80") and _LEGACY_MAGIC.to_bytes(10, "little") in head


def read_saved(stream: IO[bytes], what: str) -> Saved:
    size = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    if stream.read(2) == b"PK":
        return from_zip(Zip(stream, what, min(size, MAX_BYTES)), what)  # torch.save never compresses
    if size > MAX_BYTES:
        raise RefusalError(f"{what} is larger than the limit of {MAX_BYTES} bytes")
    stream.seek(0)
    return _from_legacy(stream.read(), what)


def from_zip(archive: Zip, what: str, record: str = "data") -> Saved:
    """Read RECORD.pkl, whose storages are in the folder RECORD."""
    pickles = [name for name in archive.members if name.partition("/")[2] == f"{record}.pkl"]
    folder = next(iter(pickles or archive.members), "").partition("/")[0]
    if f"{folder}/byteorder" in archive.members and archive.read(f"{folder}/byteorder") != b"little":
        raise RefusalError(f"{what} was written on a big-endian machine")
    root = Reader(archive.read(f"{folder}/{record}.pkl"), what).load()
    prefix = f"{folder}/{record}/"
    names = [name for name in archive.members if name.startswith(prefix)]
    storages = {name.removeprefix(prefix): memoryview(archive.read(name)) for name in names}
    return Saved(root, storages, min(sum(info.file_size for info in archive.members.values()), MAX_BYTES))


def _from_legacy(data: bytes, what: str) -> Saved:
    """Five pickles, of which the last lists the storages that follow, each after its length."""
    reader = Reader(data, what)
    if reader.load() != _LEGACY_MAGIC:
        raise RefusalError(f"{what} was not written by torch.save")
    _version, _system, root, keys = (reader.load() for _ in range(4))
    # The others hold the source of a pickled module's class.
    references = [r for r in reader.references if fields(r.target, 1, what) != ("module",)]
    kinds = dict(_storage(reference, f"a tensor in {what}") for reference in references)
    storages, end = {}, reader.stream.tell()
    for key in expect(keys, list, what):
        kind = expect(kinds.get(expect(key, str, what)), str, f"a storage in {what}")
        start = end + 8
        end = start + int.from_bytes(data[end:start], "little") * np.dtype(_STORAGES[kind]).itemsize
        if end > len(data):
            raise RefusalError(f"{what} is truncated: a storage reaches beyond its end")
        storages[key] = memoryview(data)[start:end]
    return Saved(root, storages, len(data))


def _arguments(value: Any, what: str) -> tuple[Any, ...]:
    if is_call(value, *_PARAMETERS):
        (value,) = fields(value.arguments, 1, what)
    # A seventh argument marks a view that is negated or conjugated.
    if not is_call(value, _TENSOR) or any(value.arguments[6:]):
        raise RefusalError(f"{what} is missing or not a plain tensor")
    return fields(value.arguments, 4, what)


def _storage(reference: object, what: str) -> tuple[str, str]:
    target: Any = expect(reference, Reference, what).target
    _, kind, key, _, _ = fields(target, 5, what)
    if not isinstance(kind, Global) or kind.name not in _STORAGES:
        raise RefusalError(f"{what} has the unsupported type {name_of(kind)}")
    if target[5:6] not in ((), (None,)):
        raise RefusalError(f"{what} is a view of a storage, which only torch before 0.4 wrote")
    return expect(key, str, what), kind.name
