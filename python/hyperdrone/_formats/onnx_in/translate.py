"""From a ModelProto to a Program, whose nodes have the inputs and attributes of opset 20."""

from typing import Any

import numpy as np
import onnx

from ..._arrays import Array
from ..lowering.refusal import unsupported
from ..program import Input, Node, Program, Result, unique_name
from ..source import Source
from .tensors import Tensors, dtype_of

DOMAINS = ("", "ai.onnx")
_OLDEST = 7

# Attributes that later became inputs, in the order of those. Reductions have "axes".
_MOVED = {
    "Squeeze": ["axes"],
    "Unsqueeze": ["axes"],
    "Split": ["split"],
    "Slice": ["starts", "ends", "axes"],
    "Pad": ["pads", "value"],
    "Clip": ["min", "max"],
    "Upsample": ["scales"],
}
_LITERALS = {"value_float": "float32", "value_floats": "float32", "value_int": "int64", "value_ints": "int64"}


def opset_of(proto: onnx.ModelProto) -> int:
    return max((entry.version for entry in proto.opset_import if entry.domain in DOMAINS), default=0)


def translate(proto: onnx.ModelProto, source: Source) -> Program:
    """Return one node for each of the graph's, in order, after one for each unreadable initializer."""
    graph, opset, tensors = proto.graph, opset_of(proto), Tensors(source)
    if opset < _OLDEST:
        raise source.error(f"its opset is {opset}; export it with {_OLDEST} or later")
    stored = [tensor.name for tensor in graph.initializer] + [s.values.name for s in graph.sparse_initializer]
    with_value = set(stored)
    inputs = [_input(value, source) for value in graph.input if value.name not in with_value]
    names = [*stored, *(x.name for x in inputs), *(name for n in graph.node for name in n.output if name)]
    if len(set(names)) != len(names) or not all(isinstance(name, str) for name in names):
        raise source.error("the names of its values are repeated or damaged")
    constants = {t.name: array for t in graph.initializer if (array := tensors.read(t)) is not None}
    problem = "it is sparse, or its element type is not supported"
    nodes = [
        Node("Constant", [], [name], label=f"the tensor {name!r}", problem=problem)
        for name in stored
        if name not in constants
    ]
    taken = set(names)
    for number, original in enumerate(graph.node):
        nodes.append(_node(original, number, tensors))
        if not nodes[-1].problem:
            _modernize(nodes[-1], opset, constants, taken)
    results = [Result(i, value.name, value.name, _shape(value)) for i, value in enumerate(graph.output)]
    return Program(inputs, [value.name for value in graph.output], nodes, constants, results)


def _shape(value: onnx.ValueInfoProto) -> tuple[int | str, ...] | None:
    tensor = value.type.tensor_type
    if not tensor.HasField("shape") or len(tensor.shape.dim) > 32:
        return None
    return tuple(d.dim_value if d.dim_value > 0 else str(d.dim_param or "?") for d in tensor.shape.dim)


def _input(value: onnx.ValueInfoProto, source: Source) -> Input:
    dtype, shape = dtype_of(value.type.tensor_type.elem_type), _shape(value)
    if dtype is None or shape is None:
        raise source.error(f"the input {value.name!r} must be a tensor of numbers with a declared shape")
    return Input(value.name, shape, dtype.name)


def _node(original: onnx.NodeProto, number: int, tensors: Tensors) -> Node:
    op = str(original.op_type) if original.domain in DOMAINS else f"{original.domain}.{original.op_type}"
    name = f'"{original.name}"' if original.name else str(number)
    node = Node(op, list(original.input), list(original.output), label=f"node {name} ({op})")
    while node.inputs and not node.inputs[-1]:
        node.inputs.pop()
    for attribute in original.attribute:
        value = _attribute(attribute, tensors)
        if value is None:
            node.problem = f"its attribute {attribute.name!r} is of a kind that is not supported"
        node.attributes[attribute.name] = value
    if original.domain not in DOMAINS or op in ("If", "Loop", "Scan"):
        node.problem = unsupported(op)
    return node


def _attribute(attribute: onnx.AttributeProto, tensors: Tensors) -> Any:
    kinds = onnx.AttributeProto
    if attribute.ref_attr_name:
        return None
    if attribute.type == kinds.TENSOR:
        return tensors.read(attribute.t)
    if attribute.type == kinds.STRING:
        return attribute.s.decode(errors="replace")
    if attribute.type == kinds.STRINGS:
        return [text.decode(errors="replace") for text in attribute.strings]
    numbers = (kinds.INT, kinds.INTS, kinds.FLOAT, kinds.FLOATS)
    return onnx.helper.get_attribute_value(attribute) if attribute.type in numbers else None


def _modernize(node: Node, opset: int, constants: dict[str, Array], taken: set[str]) -> None:
    attributes = node.attributes
    moved = ["axes"] if node.op.startswith("Reduce") else _MOVED.get(node.op, [])
    if len(node.inputs) == 1 and any(key in attributes for key in moved):
        for key in moved:
            name = ""
            if key in attributes:
                name = unique_name(f"{key} of {node.label}", taken)
                constants[name] = np.asarray(attributes.pop(key))
            node.inputs.append(name)
    if node.op == "Constant":
        for key in _LITERALS.keys() & attributes.keys():
            if (
                isinstance(attributes[key], int | float | list)
                and "U" not in np.asarray(attributes[key]).dtype.str
            ):
                attributes["value"] = np.asarray(attributes.pop(key)).astype(_LITERALS[key])
    elif node.op in ("Softmax", "LogSoftmax") and opset < 13:
        attributes.update(axis=attributes.get("axis", 1), through_last_axis=1)
    elif node.op == "TFL_GELU":  # tf2onnx leaves TensorFlow Lite's operator in the file.
        node.op, attributes["approximate"] = "Gelu", "tanh" if attributes.get("approximate") else "none"
    elif node.op == "Upsample" or (node.op == "Resize" and opset < 11):
        node.op = "Resize"
        node.inputs.insert(1, "")
        attributes.update(coordinate_transformation_mode="asymmetric", nearest_mode="floor")
