"""From bytes to a ModelProto without local functions."""

import onnx

from ..._errors import FileError
from ..source import MAX_BYTES, Source
from .functions import inline


def parse(source: Source) -> onnx.ModelProto:
    if source.size > MAX_BYTES:
        raise source.error(f"an ONNX file holds at most {MAX_BYTES >> 30} GiB")
    proto = onnx.ModelProto()
    try:
        proto.ParseFromString(source.read())
    except MemoryError:
        raise
    except Exception:  # Which error depends on the implementation of protobuf.
        raise source.error("it starts like an ONNX file, but is truncated or damaged") from None
    if not proto.HasField("graph") or not proto.opset_import:
        raise source.error("it starts like an ONNX file, but has no graph or no opset; it may be truncated")
    try:
        inline(proto, source)
    except FileError:
        raise
    except ValueError:
        raise source.error("the names in its local functions are damaged") from None
    return proto
