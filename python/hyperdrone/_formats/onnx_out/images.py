"""The layers on images, which ONNX wants as [images, C, H, W]."""

import math

import numpy as np

from ... import nn
from ..._arrays import Shape
from ...nn._settings import Pair
from .activations import activate
from .builder import Builder, Value
from .guards import require_numbers
from .normalization import batch_norm, layer_norm
from .rules import rule

_CONV_EPS = 1e-5


def _pair(value: Pair) -> list[int]:
    return [value, value] if isinstance(value, int) else list(value)


def _window(kernel: Pair, stride: Pair | None, padding: Pair) -> dict[str, list[int]]:
    return {"kernel_shape": _pair(kernel), "strides": _pair(stride or kernel), "pads": 2 * _pair(padding)}


def _pad(g: Builder, x: Value, top: int, bottom: int, left: int, right: int, value: float = 0) -> str:
    return g.op("Pad", g.planar(x), g.integers(0, 0, top, left, 0, 0, bottom, right), value)


@rule(nn.Conv2d)
def _conv(g: Builder, layer: nn.Conv2d, shape: Shape, x: Value) -> Value:
    weights = g.parameter("weights", g["weights"].transpose(0, 3, 1, 2))
    window = _window(layer.kernel, layer.stride, layer.padding)
    y = g.op("Conv", g.planar(x), weights, g.parameter("biases"), **window)
    if layer.normalization == "batch":
        y = batch_norm(g, y, _CONV_EPS, 2)
    elif layer.normalization == "layer":
        y = layer_norm(g, y, _CONV_EPS, (shape[-1], *shape[-3:-1]))
    return Value(activate(g, layer.activation, y), shape, planar=True)


@rule(nn.DynamicConv2d)
def _dynamic_conv(g: Builder, layer: nn.DynamicConv2d, shape: Shape, x: Value, kernels: Value) -> Value:
    """Conv cannot take kernels for each row of a free batch, so this multiplies them with the patches."""
    (height, width, out), channels = shape, x.shape[-1]
    kernel, (vertical, horizontal) = _pair(layer.kernel), _pair(layer.padding)
    patches = _pad(g, x, vertical, vertical, horizontal, horizontal)
    for axis, size, taps, stride in zip((2, 4), (height, width), kernel, _pair(layer.stride), strict=True):
        cells = np.arange(taps)[:, None] + stride * np.arange(size)
        patches = g.op("Gather", patches, g.literal(cells, np.int64), axis=axis)
    patches = g.op("Transpose", patches, perm=[0, 1, 2, 4, 3, 5])  # [batch, C, kh, kw, H', W']
    groups = channels if len(kernels.shape) == 3 else 1
    depth = channels // groups * math.prod(kernel)
    y = g.op(
        "MatMul",
        g.reshape(g.plain(kernels), (groups, out // groups, depth)),
        g.reshape(patches, (groups, depth, height * width)),
    )
    return Value(activate(g, layer.activation, g.reshape(y, (out, height, width))), shape, planar=True)


@rule(nn.MaxPool2d)
def _max_pool(g: Builder, layer: nn.MaxPool2d, shape: Shape, x: Value) -> Value:
    require_numbers(g, x)
    y = g.op("MaxPool", g.planar(x), **_window(layer.kernel, layer.stride, layer.padding))
    return Value(y, shape, planar=True)


@rule(nn.AvgPool2d)
def _avg_pool(g: Builder, layer: nn.AvgPool2d, shape: Shape, x: Value) -> str | Value:
    if layer.kernel is None:
        y = g.op("ReduceMean", g.planar(x), axes=[2, 3], keepdims=0)
        return g.reshape(y, shape) if len(shape) > 1 else y
    window = _window(layer.kernel, layer.stride, layer.padding)
    return Value(g.op("AveragePool", g.planar(x), count_include_pad=1, **window), shape, planar=True)


@rule(nn.Upsample2d)
def _upsample(g: Builder, layer: nn.Upsample2d, shape: Shape, x: Value) -> Value:
    images = g.planar(x)
    if layer.scale is None:
        size = ["", g.op("Concat", g.op("Shape", images, end=2), g.integers(*shape[-3:-1]), axis=0)]
    else:
        size = [g.literal([1, 1, *_pair(layer.scale)], np.float32)]
    y = g.op("Resize", images, "", *size, mode="linear", coordinate_transformation_mode="half_pixel")
    return Value(y, shape, planar=True)


@rule(nn.Pad2d)
def _pad2d(g: Builder, layer: nn.Pad2d, shape: Shape, x: Value) -> Value:
    top, bottom, left, right = layer.padding
    return Value(_pad(g, x, top, bottom, left, right, layer.value), shape, planar=True)
