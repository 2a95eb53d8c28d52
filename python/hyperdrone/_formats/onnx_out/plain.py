"""The layers that work on the last axis, on each element, or on the shape."""

import numpy as np

from ... import nn
from ..._arrays import Shape
from .activations import activate
from .builder import Builder, Value
from .guards import require_indices, require_numbers
from .normalization import batch_norm, layer_norm
from .rules import rule


@rule(nn.Dense)
def _dense(g: Builder, layer: nn.Dense, shape: Shape, x: Value) -> str:
    if len(shape) == 1:
        y = g.op("Gemm", x.name, g.parameter("weights"), g.parameter("biases"), transB=1)
    else:
        y = g.op("MatMul", g.plain(x), g.parameter("weights", g["weights"].T))
        y = g.op("Add", y, g.parameter("biases"))
    return activate(g, layer.activation, y)


@rule(nn.Embedding)
def _embedding(g: Builder, layer: nn.Embedding, shape: Shape, x: Value) -> str:
    require_indices(g, x, layer.classes)
    return g.op("Gather", g.parameter("weights"), g.cast(g.plain(x), np.int64))


@rule(nn.LayerNorm)
def _layer_norm(g: Builder, layer: nn.LayerNorm, shape: Shape, x: Value) -> str:
    return layer_norm(g, g.plain(x), layer.eps, shape[-1:])


@rule(nn.BatchNorm)
def _batch_norm(g: Builder, layer: nn.BatchNorm, shape: Shape, x: Value) -> str | Value:
    if len(shape) >= 3:
        return Value(batch_norm(g, g.planar(x), layer.eps, 2), shape, planar=True)
    if len(shape) == 1:
        return batch_norm(g, x.name, layer.eps, 0)
    y = batch_norm(g, g.op("Transpose", x.name, perm=[0, 2, 1]), layer.eps, 1)
    return g.op("Transpose", y, perm=[0, 2, 1])


@rule(nn.Activation)
def _activation(g: Builder, layer: nn.Activation, shape: Shape, x: Value) -> Value:
    return Value(activate(g, layer.function, x.name), shape, x.planar)


def _combine(g: Builder, kind: str, a: Value, b: Value, activation: str = "identity") -> Value:
    planar = a.planar or b.planar
    y = g.op(kind, *map(g.planar if planar else g.plain, (a, b)))
    return Value(activate(g, activation, y), a.shape, planar)


@rule(nn.Add)
def _add(g: Builder, layer: nn.Add, shape: Shape, a: Value, b: Value) -> Value:
    return _combine(g, "Add", a, b, layer.activation)


@rule(nn.Multiply)
def _multiply(g: Builder, layer: nn.Multiply, shape: Shape, a: Value, b: Value) -> Value:
    return _combine(g, "Mul", a, b)


@rule(nn.Divide)
def _divide(g: Builder, layer: nn.Divide, shape: Shape, a: Value, b: Value) -> Value:
    return _combine(g, "Div", a, b)


@rule(nn.Flatten)
def _flatten(g: Builder, layer: nn.Flatten, shape: Shape, x: Value) -> str:
    return g.op("Flatten", g.plain(x))


@rule(nn.Unflatten)
def _unflatten(g: Builder, layer: nn.Unflatten, shape: Shape, x: Value) -> str:
    return g.reshape(g.plain(x), shape)


@rule(nn.Transpose)
def _transpose(g: Builder, layer: nn.Transpose, shape: Shape, x: Value) -> str | Value:
    axes = [axis % len(shape) for axis in layer.axes]
    # Images that the model takes or gives channels-first already have ONNX's layout.
    if axes == [1, 2, 0] and not x.planar:
        return Value(x.name, shape, planar=True)
    if axes == [2, 0, 1] and x.planar:
        return x.name
    return g.op("Transpose", g.plain(x), perm=[0, *(axis + 1 for axis in axes)])


def _columns(g: Builder, x: Value, start: int, count: int) -> str:
    return g.op("Slice", g.plain(x), g.integers(start), g.integers(start + count), g.integers(-1))


@rule(nn.Slice)
def _slice(g: Builder, layer: nn.Slice, shape: Shape, x: Value) -> str:
    return _columns(g, x, layer.start % x.shape[-1], shape[-1])


@rule(nn.Concatenate)
def _concatenate(g: Builder, layer: nn.Concatenate, shape: Shape, *parts: Value) -> str | Value:
    if all(part.planar for part in parts):
        return Value(g.op("Concat", *map(g.planar, parts), axis=1), shape, planar=True)
    return g.op("Concat", *map(g.plain, parts), axis=-1)


@rule(nn.Softmax)
def _softmax(g: Builder, layer: nn.Softmax, shape: Shape, x: Value) -> str:
    return g.op("Softmax", g.plain(x), axis=-1)


@rule(nn.ArgMax)
def _argmax(g: Builder, layer: nn.ArgMax, shape: Shape, x: Value) -> str:
    require_numbers(g, x)
    return g.cast(g.op("ArgMax", g.plain(x), axis=-1, keepdims=1), g.dtype)


@rule(nn.Standardize)
def _standardize(g: Builder, layer: nn.Standardize, shape: Shape, x: Value) -> str:
    precision = g.parameter("precision", np.where(g["precision"] == 0, 1, g["precision"]))
    y = g.op("Mul", g.op("Sub", g.plain(x), g.parameter("mean")), precision)
    return y if layer.clip is None else g.op("Clip", y, -layer.clip, layer.clip)


@rule(nn.ScaleShift)
def _scale_shift(g: Builder, layer: nn.ScaleShift, shape: Shape, x: Value) -> str:
    return g.op("Add", g.op("Mul", g.plain(x), g.parameter("scale")), g.parameter("shift"))


@rule(nn.Clip)
def _clip(g: Builder, layer: nn.Clip, shape: Shape, x: Value) -> str:
    # ONNX's Clip takes no bound for each feature.
    y = g.plain(x)
    if layer.low is not None:
        y = g.op("Max", y, g.parameter("low"))
    return y if layer.high is None else g.op("Min", y, g.parameter("high"))


@rule(nn.SampleAndSquash)
def _squash(g: Builder, layer: nn.SampleAndSquash, shape: Shape, x: Value) -> str:
    return g.op("Tanh", _columns(g, x, 0, shape[-1]))


@rule(nn.TD3Sampling)
def _td3(g: Builder, layer: nn.TD3Sampling, shape: Shape, x: Value) -> str:
    return g.op("Clip", g.plain(x), -1, 1)


@rule(nn.LearnedVector)
def _learned_vector(g: Builder, layer: nn.LearnedVector, shape: Shape, x: Value, *others: Value) -> str:
    return g.repeat(g.parameter("values"), layer.units, like=g.plain(x))
