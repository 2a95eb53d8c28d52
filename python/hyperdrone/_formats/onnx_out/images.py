"""The operations on images, which ONNX wants as [images, C, H, W]."""

import math

import numpy as np

from ..._arrays import Shape
from ..._model.graph import Op
from .activations import activate
from .builder import Builder, Value, rule
from .guards import require_numbers
from .normalization import batch_norm, layer_norm


def _window(window: Op) -> dict[str, list[int]]:
    return {"kernel_shape": window.kernel, "strides": window.stride, "pads": 2 * window.padding}


def _pad(g: Builder, x: Value, top: int, bottom: int, left: int, right: int, value: float = 0) -> str:
    return g.op("Pad", g.planar(x), g.integers(0, 0, top, left, 0, 0, bottom, right), value)


@rule("Conv")
def _conv(g: Builder, op: Op, shape: Shape, x: Value) -> Value:
    weights = g.parameter("weights", g["weights"].transpose(0, 3, 1, 2))
    settings: dict[str, object] = {**_window(op.window)}
    if op.window.groups > 1 or op.window.dilation != [1, 1]:
        settings |= {"group": op.window.groups, "dilations": op.window.dilation}
    y = g.op("Conv", g.planar(x), weights, g.parameter("biases"), **settings)
    if op.norm == "batch":
        y = batch_norm(g, y, op.epsilon, 2)
    elif op.norm == "layer":
        y = layer_norm(g, y, op.epsilon, (shape[-1], *shape[-3:-1]))
    return Value(activate(g, op.activation, y), shape, planar=True)


@rule("DynamicConv")
def _dynamic_conv(g: Builder, op: Op, shape: Shape, x: Value, kernels: Value) -> Value:
    """Conv cannot take kernels for each row of a free batch, so this multiplies them with the patches."""
    (height, width, out), channels = shape, x.shape[-1]
    kernel, (vertical, horizontal) = op.window.kernel, op.window.padding
    patches = _pad(g, x, vertical, vertical, horizontal, horizontal)
    for axis, size, taps, stride in zip((2, 4), (height, width), kernel, op.window.stride, strict=True):
        cells = np.arange(taps)[:, None] + stride * np.arange(size)
        patches = g.op("Gather", patches, g.literal(cells, np.int64), axis=axis)
    patches = g.op("Transpose", patches, perm=[0, 1, 2, 4, 3, 5])  # [batch, C, kh, kw, H', W']
    groups = channels if op.depthwise else 1
    depth = channels // groups * math.prod(kernel)
    y = g.op(
        "MatMul",
        g.reshape(g.plain(kernels), (groups, out // groups, depth)),
        g.reshape(patches, (groups, depth, height * width)),
    )
    return Value(activate(g, op.activation, g.reshape(y, (out, height, width))), shape, planar=True)


@rule("Pool")
def _pool(g: Builder, op: Op, shape: Shape, x: Value) -> str | Value:
    if op.max:
        require_numbers(g, x)
        return Value(g.op("MaxPool", g.planar(x), **_window(op.window)), shape, planar=True)
    if len(shape) < len(x.shape):
        y = g.op("ReduceMean", g.planar(x), axes=[2, 3], keepdims=0)
        return g.reshape(y, shape) if len(shape) > 1 else y
    return Value(
        g.op("AveragePool", g.planar(x), count_include_pad=1, **_window(op.window)), shape, planar=True
    )


@rule("Resize")
def _upsample(g: Builder, op: Op, shape: Shape, x: Value) -> Value:
    images = g.planar(x)
    if op.out_height % op.height or op.out_width % op.width:
        size = ["", g.op("Concat", g.op("Shape", images, end=2), g.integers(*shape[-3:-1]), axis=0)]
    else:
        size = [g.literal([1, 1, op.out_height // op.height, op.out_width // op.width], np.float32)]
    y = g.op("Resize", images, "", *size, mode="linear", coordinate_transformation_mode="half_pixel")
    return Value(y, shape, planar=True)


@rule("Pad")
def _pad2d(g: Builder, op: Op, shape: Shape, x: Value) -> Value:
    return Value(_pad(g, x, op.top, op.bottom, op.left, op.right, op.value), shape, planar=True)
