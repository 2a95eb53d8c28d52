"""The operations that work on the last axis, on each element, or on the shape."""

import numpy as np

from ..._arrays import Shape
from ..._model.graph import Op
from .activations import activate
from .builder import Builder, Value, rule
from .functions import atan2
from .guards import require_indices, require_numbers
from .normalization import batch_norm, layer_norm


@rule("Affine")
def _dense(g: Builder, op: Op, shape: Shape, x: Value) -> str:
    if len(shape) == 1:
        y = g.op("Gemm", x.name, g.parameter("weights"), g.parameter("biases"), transB=1)
    else:
        y = g.op("MatMul", g.plain(x), g.parameter("weights", g["weights"].T))
        y = g.op("Add", y, g.parameter("biases"))
    return activate(g, op.activation, y)


@rule("MatMul")
def _matmul(g: Builder, op: Op, shape: Shape, a: Value, b: Value) -> str:
    right, last = g.plain(b), len(shape)
    if op.transpose_b:
        right = g.op("Transpose", right, perm=[*range(last - 1), last, last - 1])
    y = g.op("MatMul", g.plain(a), right)
    return y if op.scale == 1 else g.op("Mul", y, op.scale)


@rule("Gather")
def _embedding(g: Builder, op: Op, shape: Shape, x: Value) -> str:
    require_indices(g, x, op.classes)
    return g.op("Gather", g.parameter("weights"), g.cast(g.plain(x), np.int64))


@rule("Normalize")
def _normalize(g: Builder, op: Op, shape: Shape, x: Value) -> str | Value:
    if op.norm == "layer":
        return layer_norm(g, g.plain(x), op.epsilon, shape[-1:])
    if len(shape) >= 3:
        return Value(batch_norm(g, g.planar(x), op.epsilon, 2), shape, planar=True)
    if len(shape) == 1:
        return batch_norm(g, x.name, op.epsilon, 0)
    y = batch_norm(g, g.op("Transpose", x.name, perm=[0, 2, 1]), op.epsilon, 1)
    return g.op("Transpose", y, perm=[0, 2, 1])


@rule("Activate")
def _activation(g: Builder, op: Op, shape: Shape, x: Value) -> Value:
    return Value(activate(g, op.function, x.name), shape, x.planar)


_OPERATORS = {"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div"}


@rule("Binary")
def _binary(g: Builder, op: Op, shape: Shape, a: Value, b: Value) -> Value:
    planar = a.planar or b.planar
    names = map(g.planar if planar else g.plain, (a, b))
    y = atan2(g, *names) if op.operator == "atan2" else g.op(_OPERATORS[op.operator], *names)
    return Value(activate(g, op.activation, y), shape, planar)


@rule("Reshape")
def _reshape(g: Builder, op: Op, shape: Shape, x: Value) -> str:
    return g.op("Flatten", g.plain(x)) if len(shape) == 1 else g.reshape(g.plain(x), shape)


@rule("Transpose")
def _transpose(g: Builder, op: Op, shape: Shape, x: Value) -> str | Value:
    # Images that the model takes or gives channels-first already have ONNX's layout.
    if op.axes == [1, 2, 0] and not x.planar:
        return Value(x.name, shape, planar=True)
    if op.axes == [2, 0, 1] and x.planar:
        return x.name
    return g.op("Transpose", g.plain(x), perm=[0, *(axis + 1 for axis in op.axes)])


def _columns(g: Builder, x: Value, start: int, count: int) -> str:
    return g.op("Slice", g.plain(x), g.integers(start), g.integers(start + count), g.integers(-1))


@rule("Slice")
def _slice(g: Builder, op: Op, shape: Shape, x: Value) -> str:
    return _columns(g, x, op.start, shape[-1])


@rule("Concatenate")
def _concatenate(g: Builder, op: Op, shape: Shape, *parts: Value) -> str | Value:
    if all(part.planar for part in parts):
        return Value(g.op("Concat", *map(g.planar, parts), axis=1), shape, planar=True)
    return g.op("Concat", *map(g.plain, parts), axis=-1)


@rule("Softmax")
def _softmax(g: Builder, op: Op, shape: Shape, x: Value) -> str:
    y = g.plain(x)
    if op.causal_rows:
        y = g.op("Where", g.literal(np.tri(shape[-2], shape[-1]), np.bool_), y, -np.inf)
    return g.op("Softmax", y, axis=-1)


@rule("ArgMax")
def _argmax(g: Builder, op: Op, shape: Shape, x: Value) -> str:
    require_numbers(g, x)
    return g.cast(g.op("ArgMax", g.plain(x), axis=-1, keepdims=1), g.dtype)


@rule("Standardize")
def _standardize(g: Builder, op: Op, shape: Shape, x: Value) -> str:
    precision = g.parameter("precision", np.where(g["precision"] == 0, 1, g["precision"]))
    y = g.op("Mul", g.op("Sub", g.plain(x), g.parameter("mean")), precision)
    return g.op("Clip", y, -op.clip, op.clip) if op.clip else y


@rule("ScaleShift")
def _scale_shift(g: Builder, op: Op, shape: Shape, x: Value) -> str:
    return g.op("Add", g.op("Mul", g.plain(x), g.parameter("scale")), g.parameter("shift"))


@rule("Clip")
def _clip(g: Builder, op: Op, shape: Shape, x: Value) -> str:
    # ONNX's Clip takes no bound for each feature.
    y = g.plain(x)
    if op.low:
        y = g.op("Max", y, g.parameter("low"))
    return g.op("Min", y, g.parameter("high")) if op.high else y


@rule("Squash")
def _squash(g: Builder, op: Op, shape: Shape, x: Value) -> str:
    return g.op("Tanh", _columns(g, x, 0, shape[-1]))


@rule("Perturb")
def _td3(g: Builder, op: Op, shape: Shape, x: Value) -> str:
    return g.op("Clip", g.plain(x), -1, 1)


@rule("Constant")
def _learned_vector(g: Builder, op: Op, shape: Shape, x: Value, *others: Value) -> str:
    return g.repeat(g.parameter("values"), shape[0], like=g.plain(x))
