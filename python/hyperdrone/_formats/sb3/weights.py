"""Reads the state dict in policy.pth, in torch's zip format or the one before it."""

import io
import math
from typing import Any

import numpy as np

from ..._arrays import Array
from .archive import Zip
from .arrays import is_finite
from .checks import RefusalError, expect, fields, shown, sizes
from .pickles import Global, Reader, Reference, is_call, mapping, name_of

_FILE = "policy.pth"
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
# Integers only so that the older format can be stepped through, past a batch norm's counter for one.
_STORAGES = {
    "FloatStorage": "<f4",
    "DoubleStorage": "<f8",
    "HalfStorage": "<f2",
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ByteStorage": "u1",
    "BoolStorage": "u1",
}


class Weights:
    """Hands out each tensor once, so that `left` holds those that the model would lack."""

    def __init__(self, data: bytes) -> None:
        tensors, self._storages = _from_zip(data) if data.startswith(b"PK") else _from_legacy(data)
        self.left = mapping(tensors, f"the state dict in {_FILE}")
        self._bytes_left = len(data)

    def take(self, name: str, *shape: int | None) -> Array:
        """None stands for any size."""
        what = f"the tensor {shown(name)}"
        tensor = self._tensor(self.left.pop(name, None), what)
        if tensor.ndim != len(shape) or any(
            n not in (None, m) for n, m in zip(shape, tensor.shape, strict=True)
        ):
            wanted = ", ".join("any" if n is None else str(n) for n in shape)
            raise RefusalError(f"{what} has shape {list(tensor.shape)}, but the policy needs [{wanted}]")
        if not is_finite(tensor):
            raise RefusalError(f"{what} holds NaN or infinity")
        return tensor

    def _tensor(self, value: Any, what: str) -> Array:
        if not is_call(value, Global("torch._utils", "_rebuild_tensor_v2")):
            raise RefusalError(f"{what} is missing or not a plain tensor")
        reference, offset, shape, strides = fields(value.arguments, 4, what)
        key, element = _storage(reference, what)
        data = expect(self._storages.get(key), memoryview, f"the storage of {what}")
        (offset,), shape, strides = sizes((offset,), what), sizes(shape, what), sizes(strides, what)
        if len(shape) != len(strides) or 0 in shape:
            raise RefusalError(f"{what} has impossible sizes")
        last = offset + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
        if (last + 1) * element.itemsize > len(data):
            raise RefusalError(f"{what} reaches beyond its storage")
        # Overlapping views could otherwise make a huge model of a small file.
        self._bytes_left -= math.prod(shape) * element.itemsize
        if self._bytes_left < 0:
            raise RefusalError(f"with {what}, the weights are larger than {_FILE}")
        steps = [stride * element.itemsize for stride in strides]
        return np.ndarray(shape, element, data, offset * element.itemsize, steps)


def _storage(reference: object, what: str) -> tuple[str, np.dtype[Any]]:
    target: Any = expect(reference, Reference, what).target
    _, kind, key, _, _ = fields(target, 5, what)
    if not isinstance(kind, Global) or kind.name not in _STORAGES:
        raise RefusalError(f"{what} has the unsupported type {name_of(kind)}")
    if target[5:6] not in ((), (None,)):
        raise RefusalError(f"{what} is a view of a storage, which only torch before 0.4 wrote")
    return expect(key, str, what), np.dtype(_STORAGES[kind.name])


def _from_zip(data: bytes) -> tuple[object, dict[str, memoryview]]:
    archive = Zip(io.BytesIO(data), _FILE, len(data))  # torch never compresses
    folder = next(iter(archive.members), "").partition("/")[0]
    if f"{folder}/byteorder" in archive.members and archive.read(f"{folder}/byteorder") != b"little":
        raise RefusalError(f"{_FILE} was written on a big-endian machine")
    prefix = f"{folder}/data/"
    names = [name for name in archive.members if name.startswith(prefix)]
    storages = {name.removeprefix(prefix): memoryview(archive.read(name)) for name in names}
    return Reader(archive.read(f"{folder}/data.pkl"), _FILE).load(), storages


def _from_legacy(data: bytes) -> tuple[object, dict[str, memoryview]]:
    """Five pickles, of which the last lists the storages that follow, each after its length."""
    reader = Reader(data, _FILE)
    if reader.load() != _LEGACY_MAGIC:
        raise RefusalError(f"{_FILE} was not written by torch.save")
    _version, _system, tensors, keys = (reader.load() for _ in range(4))
    elements = dict(_storage(reference, f"a tensor in {_FILE}") for reference in reader.references)
    storages, end = {}, reader.stream.tell()
    for key in expect(keys, list, _FILE):
        element = expect(elements.get(expect(key, str, _FILE)), np.dtype, f"a storage in {_FILE}")
        start = end + 8
        end = start + int.from_bytes(data[end:start], "little") * element.itemsize
        if end > len(data):
            raise RefusalError(f"{_FILE} is truncated: a storage reaches beyond its end")
        storages[key] = memoryview(data)[start:end]
    return tensors, storages
