"""Trigonometry, logarithms, norms and cross products."""

import math
from functools import partial

from ..builder import Builder, integers, require
from ..calls import Arguments, Value
from .arithmetic import operands, plain, reduce, scaled
from .table import OPERATORS, translates

_NORMS = {1: "ReduceL1", 2: "ReduceL2", math.inf: "ReduceLInf"}

OPERATORS.update(
    {op.lower(): partial(plain, op, ["self"]) for op in ("Sin", "Cos", "Tan", "Asin", "Acos", "Atan")}
)
OPERATORS["atan2"] = partial(plain, "Atan2", ["self", "other"])


def _logarithm(base: float, b: Builder, a: Arguments, out: Value) -> str:
    return b.name(scaled(b, plain("Log", ["self"], b, a, out), 1 / math.log(base)))


OPERATORS["log2"] = partial(_logarithm, 2)
OPERATORS["log10"] = partial(_logarithm, 10)


@translates("log1p")
def _log1p(b: Builder, a: Arguments, out: Value) -> str:
    return b("Log", b("Add", *operands(b, out, a["self"], 1)))


@translates("linalg_vector_norm", "norm")
def _norm(b: Builder, a: Arguments, out: Value) -> str:
    order = a.get("ord", a.get("p"))
    order = 2 if order is None else order
    require(order in _NORMS, f"the norm of order {order}, unlike 1, 2 and infinity,")
    return reduce(_NORMS[order], b, a, out)


@translates("hypot")
def _hypot(b: Builder, a: Arguments, out: Value) -> str:
    sides = (b("Expand", x, b.shape(out.shape)) for x in operands(b, out, a["self"], a["other"]))
    last = integers([len(out.shape)])
    pair = b.concat([b("Unsqueeze", x, last) for x in sides], len(out.shape))
    return b("ReduceL2", pair, last, keepdims=0)


@translates("linalg_cross")
def _cross(b: Builder, a: Arguments, out: Value) -> str:
    axes, dim = list(range(len(out.shape))), a["dim"]
    axes[dim], axes[-1] = axes[-1], axes[dim]
    factors = (b("Transpose", x, perm=axes) for x in operands(b, out, a["self"], a["other"]))
    return b("Transpose", b("Cross", *factors), perm=axes)
