"""Computes the operators whose inputs are all constant."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._arrays import Array
from ..program import ELEMENT_TYPES, Node
from .moving import MOVES, concatenate, crop, integers, pad_widths
from .refusal import NodeError, bounded

_DTYPES = {number: name for name, number in ELEMENT_TYPES.items()}


def cast_target(node: Node) -> str:
    if node.attributes["to"] not in _DTYPES:
        raise NodeError(f"it casts to the unsupported element type {node.attributes['to']}")
    return _DTYPES[node.attributes["to"]]


def _divide(a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _erf(x: Array) -> Array:
    return np.array([math.erf(value) for value in x.flat], x.dtype).reshape(x.shape)


def _many(function: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    return lambda *values: functools.reduce(function, values)


ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": _divide,
    "Pow": lambda a, b: np.power(a, b).astype(a.dtype),
    "Neg": np.negative,
    "Abs": np.abs,
    "Sqrt": np.sqrt,
    "Exp": np.exp,
    "Log": np.log,
    "Erf": _erf,
    "Erfc": lambda x: 1 - _erf(x),  # Not in ONNX, but tf2onnx writes it for Keras' GELU.
    "Tanh": np.tanh,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Relu": lambda x: np.maximum(x, 0),
    "Reciprocal": np.reciprocal,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.rint,
    "Sign": np.sign,
    "Sin": np.sin,
    "Cos": np.cos,
    "Tan": np.tan,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Atan": np.arctan,
    "Atan2": np.arctan2,
    "Min": _many(np.minimum),
    "Max": _many(np.maximum),
    "Sum": _many(np.add),
    "Equal": np.equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Not": np.logical_not,
    "And": np.logical_and,
    "Or": np.logical_or,
    "Where": np.where,
}


def reduced_axes(node: Node, rank: int, axes: Array | None) -> list[int]:
    if axes is None or not axes.size:
        return [] if node.attributes.get("noop_with_empty_axes") else list(range(rank))
    return sorted(range(rank)[axis] for axis in integers(axes))


def _reduction(function: Callable[..., Any]) -> Callable[..., Array]:
    def reduce(node: Node, x: Array, axes: Array | None = None) -> Array:
        keep = bool(node.attributes.get("keepdims", 1))
        return np.asarray(function(x, axis=tuple(reduced_axes(node, x.ndim, axes)), keepdims=keep), x.dtype)

    return reduce


def _filled(node: Node, shape: Array) -> Array:
    value = np.asarray(node.attributes.get("value", np.float32(0)))
    return np.broadcast_to(value.reshape(()), bounded(shape))


def _range(node: Node, start: Array, limit: Array, delta: Array) -> Array:
    bounded([max(math.ceil((limit.item() - start.item()) / delta.item()), 0)])
    return np.arange(start.item(), limit.item(), delta.item(), dtype=start.dtype)


def _clip(node: Node, x: Array, low: Array | None = None, high: Array | None = None) -> Array:
    x = x if low is None else np.maximum(x, low.reshape(()))
    return x if high is None else np.minimum(x, high.reshape(()))


def _mod(node: Node, a: Array, b: Array) -> Any:
    bounded(np.broadcast_shapes(a.shape, b.shape))
    return np.fmod(a, b) if node.attributes.get("fmod") else np.mod(a, b)


def _matmul(node: Node, a: Array, b: Array) -> Any:
    bounded((a.size // a.shape[-1], b.size // a.shape[-1], -(-a.shape[-1] // 64)))
    return a @ b


def _gemm(node: Node, a: Array, b: Array, c: Array | None = None) -> Any:
    get = node.attributes.get
    product = get("alpha", 1.0) * _matmul(node, a.T if get("transA") else a, b.T if get("transB") else b)
    return product if c is None else product + get("beta", 1.0) * np.broadcast_to(c, product.shape)


def _pad(node: Node, x: Array, pads: Array, value: Array | None = None, axes: Array | None = None) -> Any:
    x, widths = crop(x, pad_widths(x.shape, pads, axes))
    mode = node.attributes.get("mode", "constant")
    if mode == "constant":
        return np.pad(x, widths, constant_values=0 if value is None else value.item())
    return np.pad(x, widths, mode)


def _triangle(node: Node, x: Array, diagonal: Array | None = None) -> Any:
    keep = np.triu if node.attributes.get("upper", 1) else np.tril
    return keep(x, 0 if diagonal is None else int(diagonal.item()))


def _elementwise(node: Node, *values: Array) -> Any:
    bounded(np.broadcast_shapes(*(value.shape for value in values)))
    return ELEMENTWISE[node.op](*values)


FOLDS: dict[str, Callable[..., Any]] = {
    **MOVES,
    **dict.fromkeys(ELEMENTWISE, _elementwise),
    "Constant": lambda node: node.attributes["value"],
    "ConstantOfShape": _filled,
    "Cast": lambda node, x: x.astype(cast_target(node)),
    "Concat": concatenate,
    "Range": _range,
    "Clip": _clip,
    "Mod": _mod,
    "MatMul": _matmul,
    "Gemm": _gemm,
    "Pad": _pad,
    "Trilu": _triangle,
    "ReduceSum": _reduction(np.sum),
    "ReduceMean": _reduction(np.mean),
    "ReduceProd": _reduction(np.prod),
    "ReduceMax": _reduction(np.max),
    "ReduceMin": _reduction(np.min),
    "ReduceL1": _reduction(lambda x, **options: np.sum(np.abs(x), **options)),
    "ReduceL2": _reduction(lambda x, **options: np.sqrt(np.sum(x * x, **options))),
}
