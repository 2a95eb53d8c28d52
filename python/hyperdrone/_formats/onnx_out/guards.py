"""Keeps a runtime from turning a bad value into a plausible output.

onnxruntime's GRU, LSTM, MaxPool and ArgMax give finite results for NaN, and Gather counts a negative
index from the end. So a row in which one of them gets such a value gives NaN, and keeps its state.
"""

import math

import numpy as np

from ..._arrays import Shape
from ..onnx_metadata import GUARD
from .builder import Builder, Value


def require_numbers(g: Builder, x: Value) -> None:
    _require(g, g.op("Equal", x.name, x.name), x.shape)


def require_finite(g: Builder, x: Value) -> None:
    _require(g, g.op("Less", g.op("Abs", x.name), math.inf), x.shape)


def require_indices(g: Builder, x: Value, classes: int) -> None:
    nearest = g.op("Clip", g.op("Floor", x.name), 0, classes - 1)
    _require(g, g.op("Equal", x.name, nearest), x.shape)


def _require(g: Builder, condition: str, shape: Shape) -> None:
    rows = g.reshape(g.cast(condition, np.float32), (math.prod(shape),))
    g.checks.append(g.op("ReduceMin", rows, axes=[1]))


def guarded(g: Builder, value: str, shape: Shape, otherwise: str | float) -> str:
    """Return value in the rows that pass every check."""
    if not g.checks:
        return value
    if len(g.checks) > 1:
        g.checks = [g.op("Min", *g.checks)]
    passed = g.cast(g.reshape(g.checks[0], (1,) * len(shape)), np.bool_)
    result = g.op("Where", passed, value, otherwise)
    g.nodes[-1].doc_string = GUARD
    return result
