"""Parses an ONNX file, and inlines its local functions."""

import itertools
from collections.abc import Iterable, Iterator

import onnx

from ..._errors import FileError
from ..source import MAX_BYTES, Source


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


_MAX_NODES = 100_000
_MAX_DEPTH = 64


def inline(proto: onnx.ModelProto, source: Source) -> None:
    """Replace calls of the model's local functions with their bodies.

    onnx.inliner drops the default values of attributes, which would silently change the result.
    """
    functions = {(f.domain, f.name, f.overload): f for f in proto.functions}
    if len(functions) != len(proto.functions):
        raise source.error("two of its local functions have the same name")
    calls, count, size = itertools.count(), 0, 0

    def expanded(nodes: Iterable[onnx.NodeProto], depth: int) -> Iterator[onnx.NodeProto]:
        nonlocal count, size
        if depth > _MAX_DEPTH:
            raise source.error(f"its local functions call themselves, or nest more than {_MAX_DEPTH} deep")
        for node in nodes:
            count, size = count + 1, size + node.ByteSize()
            if count > _MAX_NODES or size > MAX_BYTES:
                raise source.error(
                    f"its graph expands to more than {_MAX_NODES} nodes or {MAX_BYTES >> 30} GiB"
                )
            function = functions.get((node.domain, node.op_type, node.overload))
            if function is None:
                yield node
            else:
                yield from expanded(_body(function, node, f"{node.op_type}#{next(calls)}/"), depth + 1)

    nodes = list(expanded(proto.graph.node, 0))
    if functions:
        flat = onnx.GraphProto(node=nodes)
        del proto.graph.node[:]
        proto.graph.node.extend(flat.node)


def _body(function: onnx.FunctionProto, call: onnx.NodeProto, prefix: str) -> Iterator[onnx.NodeProto]:
    names = {
        "": "",
        **dict.fromkeys(function.input, ""),
        **dict(zip(function.input, call.input, strict=False)),
    }
    given = {attribute.name: attribute for attribute in (*function.attribute_proto, *call.attribute)}

    def renamed(values: Iterable[str]) -> list[str]:
        return [names.get(name, f"{prefix}{name}") for name in values]

    for original in function.node:
        node = onnx.NodeProto()
        node.CopyFrom(original)
        node.name = f"{prefix}{original.name}"
        node.input[:], node.output[:] = renamed(original.input), renamed(original.output)
        del node.attribute[:]
        for attribute in original.attribute:
            value = given.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute
            if value is not None:
                node.attribute.append(value)
                node.attribute[-1].name = attribute.name
        yield node
    for inner, outer in zip(renamed(function.output), call.output, strict=False):
        if outer:
            yield onnx.NodeProto(op_type="Identity", input=[inner], output=[outer])
