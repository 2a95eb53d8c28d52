"""Operations on single elements, and reductions."""

from functools import partial
from typing import Any

import numpy as np

from ...program import ELEMENT_TYPES
from ..builder import Builder, dtype_name, integers, require
from ..calls import Arguments, DType, Value
from .table import OPERATORS, translates

_UNARY = ["Relu", "Tanh", "Sigmoid", "Mish", "Abs", "Neg", "Exp", "Log", "Sqrt", "Erf", "Reciprocal"]
_TYPES = {"uint8", "int8", "int16", "int32", "int64", "bool", "float64"}


def cast(b: Builder, x: Value, dtype: DType) -> str:
    name = dtype_name(dtype)
    require(name in _TYPES, name)
    return b.name(x) if dtype_name(x.dtype) == name else b("Cast", x, to=ELEMENT_TYPES[name])


def operands(b: Builder, out: Value, *items: Any) -> list[Any]:
    """In the result's type. Constants leave the batch to broadcasting where another operand has it."""
    given = any(isinstance(x, Value) and x.constant is None and x.shape[:1] == out.shape[:1] for x in items)

    def convert(x: Any) -> Any:
        if not isinstance(x, Value):
            return None if x is None else np.array(x, dtype_name(out.dtype))
        if x.constant is not None and given:
            return b.collapsed(x).astype(dtype_name(out.dtype))
        return cast(b, x, out.dtype)

    # Small integers wrap around, which a model's floats would not.
    require(out.dtype.is_floating_point or out.dtype.itemsize >= 4, f"arithmetic in {dtype_name(out.dtype)}")
    return [convert(item) for item in items]


def plain(op: str, names: list[str], b: Builder, a: Arguments, out: Value) -> str:
    return b(op, *operands(b, out, *(a.get(name) for name in names)))


def scaled(b: Builder, x: Any, factor: float) -> Any:
    return x if factor == 1 else b("Mul", x, float(factor))


OPERATORS.update({op.lower(): partial(plain, op, ["self"]) for op in _UNARY})
OPERATORS.update(
    {
        name: partial(plain, op, ["self", "other"])
        for name, op in [("mul", "Mul"), ("maximum", "Max"), ("minimum", "Min")]
    }
)


def _compare(op: str, b: Builder, a: Arguments, out: Value) -> str:
    return b(op, a["self"], a["other"] if isinstance(a["other"], Value) else float(a["other"]))


_COMPARISONS = {"gt": "Greater", "ge": "GreaterOrEqual", "lt": "Less", "le": "LessOrEqual"}
OPERATORS.update({name: partial(_compare, op) for name, op in _COMPARISONS.items()})


@translates("round")
def _round(b: Builder, a: Arguments, out: Value) -> str:
    require(not a.get("decimals"), "decimals")
    return b("Round", a["self"])


OPERATORS["pow"] = partial(plain, "Pow", ["self", "exponent"])
OPERATORS["_prelu_kernel"] = partial(plain, "PRelu", ["self", "weight"])
OPERATORS["hardtanh"] = partial(plain, "Clip", ["self", "min_val", "max_val"])


def _sum(op: str, first: str, second: str, b: Builder, a: Arguments, out: Value) -> str:
    x, y = operands(b, out, a[first], a[second])
    return b(op, x, scaled(b, y, a["alpha"]))


OPERATORS["add"] = partial(_sum, "Add", "self", "other")
OPERATORS["sub"] = partial(_sum, "Sub", "self", "other")
OPERATORS["rsub"] = partial(_sum, "Sub", "other", "self")


@translates("div")
def _div(b: Builder, a: Arguments, out: Value) -> str:
    require(not a.get("rounding_mode"), "rounding")
    # torch spells softsign out, as x / (|x| + 1).
    total = _arguments_of(a["other"], "add")
    if (
        total.get("other") == total.get("alpha") == 1
        and _arguments_of(total["self"], "abs").get("self") is a["self"]
    ):
        return plain("Softsign", ["self"], b, a, out)
    return plain("Div", ["self", "other"], b, a, out)


def _arguments_of(x: Any, op: str) -> Arguments:
    return x.call.arguments if isinstance(x, Value) and x.call and x.call.op == op else {}


@translates("clamp", "clamp_min", "clamp_max")
def _clamp(b: Builder, a: Arguments, out: Value) -> str:
    x, low, high = operands(b, out, a["self"], a.get("min"), a.get("max"))
    if not any(isinstance(a.get(name), Value) for name in ("min", "max")):
        return b("Clip", x, low, high)
    x = x if low is None else b("Max", x, low)
    return b.name(x) if high is None else b("Min", x, high)


@translates("rsqrt")
def _rsqrt(b: Builder, a: Arguments, out: Value) -> str:
    return b("Reciprocal", plain("Sqrt", ["self"], b, a, out))


@translates("silu")
def _silu(b: Builder, a: Arguments, out: Value) -> str:
    return b("Mul", a["self"], b("Sigmoid", a["self"]))


@translates("gelu")
def _gelu(b: Builder, a: Arguments, out: Value) -> str:
    return b("Gelu", a["self"], approximate=a["approximate"])


@translates("leaky_relu")
def _leaky_relu(b: Builder, a: Arguments, out: Value) -> str:
    return b("LeakyRelu", a["self"], alpha=float(a["negative_slope"]))


@translates("elu")
def _elu(b: Builder, a: Arguments, out: Value) -> str:
    require(a["input_scale"] == 1, "input_scale")
    return b.name(scaled(b, b("Elu", a["self"], alpha=float(a["alpha"])), a["scale"]))


@translates("celu")
def _celu(b: Builder, a: Arguments, out: Value) -> str:
    return b.name(scaled(b, b("Elu", scaled(b, a["self"], 1 / a["alpha"]), alpha=1.0), a["alpha"]))


@translates("log_sigmoid")
def _log_sigmoid(b: Builder, a: Arguments, out: Value) -> str:
    return b("Neg", b("Softplus", b("Neg", a["self"])))


@translates("glu")
def _glu(b: Builder, a: Arguments, out: Value) -> str:
    x, axis, half = a["self"], a["dim"], out.shape[a["dim"]]
    return b("Mul", b.slice(x, axis, 0, half), b("Sigmoid", b.slice(x, axis, half, 2 * half)))


@translates("softplus")
def _softplus(b: Builder, a: Arguments, out: Value) -> str:
    # From 20 on, the straight line that torch switches to is softplus within rounding.
    require(a["threshold"] >= 20, "a threshold below 20")
    return b.name(scaled(b, b("Softplus", scaled(b, a["self"], a["beta"])), 1 / a["beta"]))


@translates("hardsigmoid")
def _hardsigmoid(b: Builder, a: Arguments, out: Value) -> str:
    return b("Clip", b("Add", b("Div", a["self"], 6.0), 0.5), 0.0, 1.0)


@translates("hardswish")
def _hardswish(b: Builder, a: Arguments, out: Value) -> str:
    return b("Mul", a["self"], _hardsigmoid(b, a, out))


@translates("_to_copy", "clone")
def _convert(b: Builder, a: Arguments, out: Value) -> str:
    x = a["self"]
    floats = x.dtype.is_floating_point and out.dtype.is_floating_point
    require(not floats or out.dtype.itemsize >= min(x.dtype.itemsize, 4), "rounding to half precision")
    return cast(b, x, out.dtype)


def _along(op: str, b: Builder, a: Arguments, out: Value) -> str:
    return b(op, a["self"], axis=a["dim"])


OPERATORS["_softmax"] = partial(_along, "Softmax")
OPERATORS["_log_softmax"] = partial(_along, "LogSoftmax")


def reduce(op: str, b: Builder, a: Arguments, out: Value) -> str:
    dim = a.get("dim")
    axes = [dim] if isinstance(dim, int) else dim or range(len(a["self"].shape))
    return b(op, cast(b, a["self"], out.dtype), integers(axes), keepdims=int(a.get("keepdim", False)))


OPERATORS["mean"] = partial(reduce, "ReduceMean")
OPERATORS["sum"] = partial(reduce, "ReduceSum")
OPERATORS["amax"] = partial(reduce, "ReduceMax")
OPERATORS["logsumexp"] = partial(reduce, "ReduceLogSumExp")


@translates("argmax")
def _argmax(b: Builder, a: Arguments, out: Value) -> str:
    if a["dim"] is None:
        return b("ArgMax", b.reshape(a["self"], [int(np.prod(a["self"].shape))]), axis=0, keepdims=0)
    return b("ArgMax", a["self"], axis=a["dim"], keepdims=int(a["keepdim"]))


@translates("max")
def _max(b: Builder, a: Arguments, out: Value) -> str | list[str]:
    if "other" in a:
        return OPERATORS["maximum"](b, a, out)
    largest = reduce("ReduceMax", b, a, out)
    return [largest, b.name(_argmax(b, a, out))] if "dim" in a else largest
