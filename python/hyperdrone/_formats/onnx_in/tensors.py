"""Reads tensors, from the file or from the data files beside it."""

import math
import os
from pathlib import Path, PureWindowsPath

import numpy as np
import onnx

from ..._arrays import Array
from ..source import MAX_BYTES, Source


def dtype_of(element_type: int) -> np.dtype | None:
    """Return None for strings, complex numbers and the types that numpy lacks."""
    try:
        dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(element_type))
    except KeyError:
        return None
    return dtype if dtype.kind in "biuf" and dtype.isbuiltin == 1 else None


class Tensors:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._external_bytes = 0

    def read(self, tensor: onnx.TensorProto) -> Array | None:
        """Return None if the element type is not supported. External data is moved into the proto."""
        dtype = dtype_of(tensor.data_type)
        if dtype is None:
            return None
        what, shape = f"the tensor {tensor.name!r}", list(tensor.dims)
        if len(shape) > 32 or min(shape, default=0) < 0:
            raise self._source.error(f"{what} has the impossible shape {shape[:33]}")
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            tensor.raw_data = self._external(tensor, what, math.prod(shape) * dtype.itemsize)
            tensor.data_location = onnx.TensorProto.DEFAULT
            del tensor.external_data[:]
        try:
            return onnx.numpy_helper.to_array(tensor)
        except (ValueError, TypeError, OverflowError):
            raise self._source.error(f"the data of {what} does not match its shape {shape}") from None

    def _external(self, tensor: onnx.TensorProto, what: str, size: int) -> bytes:
        error = self._source.error
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = str(entries.get("location", ""))
        try:
            offset, length = int(entries.get("offset", 0)), int(entries.get("length", size))
        except ValueError:
            raise error(f"{what} has an offset or a length that is not a number") from None
        if length != size:
            raise error(f"{what} has {length} bytes in {location!r}, and its shape needs {size}")
        try:
            with open(self._resolve(location), "rb") as stream:
                available = os.fstat(stream.fileno()).st_size
                if not 0 <= offset <= available - size:
                    raise error(
                        f"{what} needs {size} bytes at {offset} of {location!r}, which has {available}"
                    )
                self._external_bytes += size
                if self._external_bytes > MAX_BYTES:
                    raise error(f"its external data exceeds {MAX_BYTES >> 30} GiB")
                stream.seek(offset)
                return stream.read(size)
        except OSError as cause:
            raise error(f"its data file {location!r} cannot be read: {str(cause.strerror).lower()}") from None

    def _resolve(self, location: str) -> Path:
        error = self._source.error
        if self._source.path is None:
            raise error(
                f"its weights are in a separate file, {location!r}; "
                "load it by its path, or export it with external_data=False"
            )
        outside = f"its data file {location!r} is not inside the model's folder"
        spelled = PureWindowsPath(location)  # Knows both kinds of separator and root.
        if not location or "\0" in location or spelled.anchor or ".." in spelled.parts:
            raise error(outside)
        folder = Path(os.path.realpath(os.path.dirname(self._source.path)))
        path = Path(os.path.realpath(folder / location))
        if not path.is_relative_to(folder):
            raise error(outside)
        if not path.is_file():
            cause = "is not a regular file" if path.exists() else "is missing; keep it beside the model"
            raise error(f"its data file {location!r} {cause}")
        return path
