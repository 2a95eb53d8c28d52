"""The elementary functions and the reductions. lowering/idioms.py reads the longer forms back."""

import math

import numpy as np

from ..._arrays import Shape
from ..._model.graph import Op
from .builder import Builder, Value, rule
from .guards import require_numbers

_FUNCTIONS = {name.lower(): name for name in ("Exp", "Log", "Sqrt", "Sin", "Cos", "Abs", "Reciprocal")}
_REDUCTIONS = {"mean": "ReduceMean", "length": "ReduceL2", "largest": "ReduceMax"}


@rule("Math")
def _math(g: Builder, op: Op, shape: Shape, x: Value) -> Value:
    return Value(g.op("Neg" if op.function == "negate" else _FUNCTIONS[op.function], x.name), shape, x.planar)


@rule("Reduce")
def _reduce(g: Builder, op: Op, shape: Shape, x: Value) -> str:
    if op.reduction == "largest":
        require_numbers(g, x)
    if op.reduction == "sum":  # In this opset, only it takes its axes as an input.
        y = g.op("ReduceSum", g.plain(x), g.integers(-1))
    else:
        y = g.op(_REDUCTIONS[op.reduction], g.plain(x), axes=[-1])
    return g.op("Max", y, op.floor) if op.floor else y


@rule("Broadcast")
def _broadcast(g: Builder, op: Op, shape: Shape, x: Value) -> str:
    return g.op("Expand", g.plain(x), g.integers(shape[-1]))


def atan2(g: Builder, y: str, x: str) -> str:
    """ONNX has only Atan. Unlike PyTorch's form, this is also right at the origin and where y is zero."""

    def negative(v: str) -> str:
        return g.op("Less", g.op("Add", v, g.op("Reciprocal", v)), 0)  # True for -0 too.

    origin = g.op("Equal", g.op("Add", g.op("Abs", y), g.op("Abs", x)), 0)
    angle = _atan(g, g.op("Div", y, g.op("Where", origin, 1, x)))
    behind = g.op("Where", negative(y), g.op("Sub", angle, math.pi), g.op("Add", angle, math.pi))
    return g.op("Where", negative(x), behind, angle)


def _atan(g: Builder, x: str) -> str:
    if g.dtype == "float32":
        return g.op("Atan", x)
    # onnxruntime has no float64 Atan. Adding tan(atan x - rough) to float32's leaves the cube of its error.
    x = g.op("Clip", x, -1e30, 1e30)
    rough = g.cast(g.op("Atan", g.cast(x, np.float32)), np.float64)
    sin, cos = g.op("Sin", rough), g.op("Cos", rough)
    rest = g.op("Div", g.op("Sub", g.op("Mul", x, cos), sin), g.op("Add", g.op("Mul", x, sin), cos))
    return g.op("Add", rough, rest)
