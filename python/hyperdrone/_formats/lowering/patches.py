"""Recognises a DynamicConv2d as `export_onnx` writes it: the product of kernels and patches of an image."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..program import Node
from .tensor import Tensor, Value, computed
from .windows import OPERATORS as WINDOWS

# From the product back to the image.
_CHAIN = [
    ("Reshape", {}),
    ("Transpose", {"perm": [0, 1, 2, 4, 3, 5]}),
    ("Gather", {"axis": 4}),
    ("Gather", {"axis": 2}),
    ("Pad", {}),
]


def with_patches(node: Node, producers: Mapping[str, Node], values: Mapping[str, Any]) -> Node | None:
    if node.op != "MatMul" or not all(isinstance(values.get(name), Tensor) for name in node.inputs):
        return None
    name = node.inputs[1]
    constants: list[Any] = []
    for op, attributes in _CHAIN:
        producer = producers.get(name)
        if not producer or (producer.op, producer.attributes) != (op, attributes):
            return None
        name, constants = producer.inputs[0], constants + [values.get(each) for each in producer.inputs[1:]]
    if len(constants) != 5 or not all(isinstance(each, np.ndarray) for each in constants):
        return None
    _, across, down, pads, fill = constants
    kernels, patches = (values[each].shape for each in node.inputs)
    rows, channels, *size = values[name].shape
    if len(size) != 2 or fill.any() or pads.tolist() != 2 * [0, 0, *pads[2:4]] or pads.min() < 0:
        return None
    strides = []
    for cells, length in zip((down, across), np.add(size, 2 * pads[2:4]), strict=True):
        stride = int(cells[0, 1]) if cells.ndim == 2 and cells.shape[1] > 1 else int(length)
        if stride < 1 or not np.array_equal(
            cells, np.arange(len(cells))[:, None] + np.arange(0, length - len(cells) + 1, stride)
        ):
            return None
        strides.append(stride)
    if (
        kernels[:-2] != patches[:-2]
        or patches[:-2] not in ((rows, 1), (rows, channels))
        or patches[-1] != down.shape[1] * across.shape[1]
    ):
        return None
    window = {"kernel_shape": [len(down), len(across)], "strides": strides, "pads": 2 * pads[2:4].tolist()}
    return replace(node, op="PatchProduct", inputs=[name, node.inputs[0]], attributes=window)


def _patch_product(node: Node, x: Tensor, kernels: Tensor) -> Tensor:
    """Fold the rows into the groups of a Conv. kernels is [rows, groups, outputs of a group, depth]."""
    rows, groups, outputs, _ = kernels.shape
    weights = kernels.view(
        kernels.index.reshape(rows * groups * outputs, -1, *node.attributes["kernel_shape"])
    )
    conv = replace(node, attributes=node.attributes | {"group": rows * groups})
    y = computed(WINDOWS["Conv"](conv, x.view(x.index.reshape(1, -1, *x.shape[2:])), weights))
    return y.view(y.index.reshape(rows, groups, outputs, -1))


OPERATORS: dict[str, Callable[..., Value]] = {"PatchProduct": _patch_product}
