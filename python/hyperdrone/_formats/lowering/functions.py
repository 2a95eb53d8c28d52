"""The elementary functions, norms and cross products."""

import math
from collections.abc import Callable

import numpy as np

from ... import nn
from ..program import Node
from .arrange import arrange
from .elementwise import add, affine, apply, clip, combine, multiply
from .features import unrounded
from .folding import reduced_axes
from .steps import Step, leading_to
from .tensor import Slots, Tensor, Value, computed, constant

# ReduceLInf, Atan2 and Cross are not ONNX's: the torch tracer and idioms.py make them.
ORDERS = {"ReduceL1": 1, "ReduceL2": 2, "ReduceLInf": math.inf}
_LAYERS = {"Exp": nn.Exp(), "Log": nn.Log(), "Sqrt": nn.Sqrt(), "Sin": nn.Sin(), "Cos": nn.Cos()}
_TINY = float(np.finfo(np.float32).tiny)


def _named(node: Node, x: Tensor) -> Tensor:
    return apply(_LAYERS[node.op], x)


def _atan2(y: Value, x: Value) -> Tensor:
    def filled(value: Value, like: Value) -> Tensor:
        # The clip keeps an infinity from becoming NaN.
        return value if isinstance(value, Tensor) else affine(clip(computed(like), -1.0, 1.0), 0.0, value)

    result = combine(nn.Atan2(), filled(y, x), filled(x, y))
    # The sign of a zero chooses between π and -π, and only adding -0 leaves it alone.
    for step in leading_to(result.step):
        if isinstance(step.layer, nn.ScaleShift):
            scale, shift = step.parameters["scale"], step.parameters["shift"]
            step.parameters["shift"] = np.where((shift == 0) & (scale != 0), -0.0, shift)
    return result


def _tan(node: Node, x: Tensor) -> Tensor:
    return combine(nn.Divide(), apply(nn.Sin(), x), apply(nn.Cos(), x))


def _inverse(node: Node, x: Tensor) -> Tensor:
    if node.op == "Atan":
        return _atan2(x, np.ones(()))
    # √(1 - x²) as a product, which keeps its digits near ±1.
    side = apply(nn.Sqrt(), computed(multiply(affine(x, -1.0, 1.0), affine(x, 1.0, 1.0))))
    return _atan2(x, side) if node.op == "Asin" else _atan2(side, x)


def _norm(node: Node, x: Value, axes: Value | None = None) -> Tensor:
    chosen = reduced_axes(node, len(x.shape), None if axes is None else constant(axes, "axes"))
    moved = computed(x).moved(chosen, range(-len(chosen), 0))
    index = moved.index.reshape(*moved.shape[: len(x.shape) - len(chosen)], -1)
    slots = Slots(moved.view(np.sort(index)), 1)
    step = slots.gather()
    y = slots.result(step.then(nn.Norm(ORDERS[node.op]), (*step.shape[:-1], 1)), ())
    return y.view(np.expand_dims(y.index, chosen)) if node.attributes.get("keepdims", 1) else y


def _normalize(node: Node, x: Tensor) -> Tensor:
    get = node.attributes.get
    axis, eps = get("axis", -1), unrounded(get("epsilon", _TINY))
    slots = Slots(x.moved([axis], [-1]), 1)
    y = slots.result(slots.gather().then(nn.Normalize(get("p", 2), eps)), (x.shape[axis],))
    return y.moved([-1], [axis])


def _cross(node: Node, a: Value, b: Value) -> Tensor:
    """On the last axis."""
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        shape = np.broadcast_shapes(a.shape, b.shape)
        a, b = (x.view(np.broadcast_to(x.index, shape)) for x in (a, b))
        slots = Slots(a, 1)
        first = slots.gather()
        second = arrange(b.step, slots.of(b).reshape(first.shape))
        return slots.result(Step(nn.Cross(), [first, second], first.shape), (3,))

    x, fixed = (a, constant(b, "second operand")) if isinstance(a, Tensor) else (computed(b), -a)
    yzx, zxy = [1, 2, 0], [2, 0, 1]
    y = add(
        affine(x.view(x.index[..., yzx]), fixed[..., zxy]),
        affine(x.view(x.index[..., zxy]), -fixed[..., yzx]),
    )
    return computed(y)


OPERATORS: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(_LAYERS, _named),
    **dict.fromkeys(ORDERS, _norm),
    "Cross": _cross,
    "Tan": _tan,
    **dict.fromkeys(("Atan", "Asin", "Acos"), _inverse),
    "Atan2": lambda node, y, x: _atan2(y, x),
    "LpNormalization": _normalize,
}
