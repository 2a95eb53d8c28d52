"""Arithmetic, activations and casts."""

import functools
from collections.abc import Callable

import numpy as np

from ... import nn
from ..._arrays import Array
from ..program import Node
from .arrange import MAX_JOINED, arrange
from .refusal import NodeError, bounded
from .steps import Step
from .tables import plus_zero_table
from .tensor import Slots, Tensor, Value, compacted, computed, constant, features_last

_NAMED = {
    "Relu": "relu",
    "Tanh": "tanh",
    "Sigmoid": "sigmoid",
    "Softplus": "softplus",
    "Softsign": "softsign",
    "Mish": "mish",
    # Not ONNX's: patterns.py makes these.
    "RLtoolsGelu": "gelu_rltools",
    "RLtoolsFastTanh": "fast_tanh",
}
_SCALED = (nn.LayerNorm,)
_SHIFTED = (nn.Dense, nn.Conv2d, nn.LayerNorm)


def apply(layer: nn.Layer, x: Tensor) -> Tensor:
    """Apply an elementwise layer."""
    x = compacted(x)
    return x.held_by(x.step.then(layer))


def activate(x: Tensor, function: str) -> Tensor:
    return apply(nn.Activation(function), x)


def affine(
    x: Tensor, scale: Array | float = 1.0, shift: Array | float = 0.0, *, of: tuple[type, ...] = ()
) -> Tensor:
    """Return x·scale + shift.

    An identity is dropped, except after a layer whose type is in `of`. There it is a trainable bias or gain.
    """
    x, (scales, shifts) = features_last(x, np.asarray(scale), np.asarray(shift))
    if not (np.isfinite(scales).all() and np.isfinite(shifts).all()):
        raise NodeError("it divides by zero, or has a constant that is not finite")
    if (scales == 1).all() and not shifts.any() and not isinstance(x.step.layer, of):
        return x
    return x.held_by(x.step.then(nn.ScaleShift(), scale=scales, shift=shifts))


def clip(x: Tensor, low: Array | float = -np.inf, high: Array | float = np.inf) -> Tensor:
    x, (lows, highs) = features_last(x, np.asarray(low), np.asarray(high))
    return x.held_by(x.step.then(nn.Clip(), low=np.minimum(lows, highs), high=highs))


def combine(layer: nn.Layer, a: Tensor, b: Tensor) -> Tensor:
    shape = bounded(np.broadcast_shapes(a.shape, b.shape))
    swap = b.index.size > a.index.size or (b.index.size == a.index.size and a.step.layer is None)
    lead, other = (x.view(np.broadcast_to(x.index, shape)) for x in ((b, a) if swap else (a, b)))
    lead = compacted(lead)
    wanted = Slots(lead, 0).of(other).reshape(lead.step.shape)
    if wanted.shape[-1] > MAX_JOINED and (wanted == wanted[..., :1]).all():
        wanted = wanted[..., :1]  # The layer repeats it, which would take several Concatenates.
    steps = [lead.step, arrange(other.step, wanted)]
    return lead.held_by(Step(layer, steps[::-1] if swap else steps, lead.step.shape))


def _shifted(x: Tensor, shift: Array) -> Tensor:
    return plus_zero_table(x, np.asarray(shift)) or affine(x, shift=shift, of=_SHIFTED)


def add(a: Value, b: Value) -> Value:
    if isinstance(a, Tensor):
        return combine(nn.Add(), a, b) if isinstance(b, Tensor) else _shifted(a, b)
    return _shifted(b, a) if isinstance(b, Tensor) else a + b


def multiply(a: Value, b: Value) -> Value:
    if isinstance(a, Tensor):
        return combine(nn.Multiply(), a, b) if isinstance(b, Tensor) else affine(a, scale=b, of=_SCALED)
    return affine(b, scale=a, of=_SCALED) if isinstance(b, Tensor) else a * b


def _subtract(node: Node, a: Value, b: Value) -> Value:
    if not isinstance(b, Tensor):
        return add(a, -b)
    return add(a, affine(b, -1.0)) if isinstance(a, Tensor) else affine(b, -1.0, a)


def _divide(node: Node, a: Value, b: Value) -> Value:
    if not isinstance(b, Tensor):
        return multiply(a, 1 / b.astype(np.float64))
    return combine(nn.Divide(), a, b) if isinstance(a, Tensor) else affine(apply(nn.Power(-1), b), a)


def _power(node: Node, x: Value, exponent: Value) -> Value:
    if not isinstance(x, Tensor) and (x > 0).all():
        return apply(nn.Exp(), affine(computed(exponent), np.log(x.astype(np.float64))))
    power = constant(exponent, "exponent")
    if power.size != 1 or abs(power.item()) not in (0.5, *range(1, 17)):
        raise NodeError("its exponent must be 0.5, -0.5, or a whole number from -16 to 16 other than 0")
    base = affine(computed(x), np.ones(power.shape))
    if power.item() not in (1, 2, 3, 4):
        return apply(nn.Power(power.item()), base)
    factors: list[Value] = [base] * int(power.item())
    return functools.reduce(multiply, factors)


def _clip(node: Node, x: Value, low: Value | None = None, high: Value | None = None) -> Tensor:
    lows = -np.inf if low is None else constant(low, "lower bound")
    return clip(computed(x), lows, np.inf if high is None else constant(high, "upper bound"))


def _extreme(node: Node, *values: Value) -> Tensor:
    x, *others = sorted(values, key=lambda value: not isinstance(value, Tensor))
    result = computed(x)
    for other in others:
        bound = constant(other, "second operand")
        if node.op == "Min":
            result = clip(result, high=bound)
        else:
            result = activate(result, "relu") if not bound.ndim and not bound else clip(result, low=bound)
    return result


def _near(value: float, usual: float) -> bool:
    return bool(np.float32(value) == np.float32(usual))


def _two_slopes(x: Tensor, slope: Array | float) -> Value:
    """Compute relu(x) - slope·relu(-x), of which one term is always zero."""
    return add(activate(x, "relu"), affine(activate(affine(x, -1.0), "relu"), -slope))


def _leaky_relu(node: Node, x: Tensor) -> Value:
    alpha = node.attributes.get("alpha", 0.01)
    return activate(x, "leaky_relu") if _near(alpha, 0.01) else _two_slopes(x, alpha)


def _elu(x: Tensor, alpha: float) -> Value:
    if alpha == 1:
        return activate(x, "elu")
    return add(activate(x, "relu"), affine(activate(clip(x, high=0.0), "elu"), alpha))


def _selu(node: Node, x: Tensor) -> Value:
    scale = np.asarray(node.attributes.get("gamma", 1.05070102214813232421875))
    return multiply(_elu(x, node.attributes.get("alpha", 1.67326319217681884765625)), scale)


def _celu(node: Node, x: Tensor) -> Tensor:
    alpha = node.attributes.get("alpha", 1.0)
    if alpha <= 0:
        raise NodeError("alpha must be positive")
    return affine(activate(affine(x, 1 / alpha), "elu"), alpha)


def _hard_sigmoid(node: Node, x: Tensor) -> Tensor:
    return clip(affine(x, node.attributes.get("alpha", 0.2), node.attributes.get("beta", 0.5)), 0.0, 1.0)


def _gelu(node: Node, x: Tensor) -> Tensor:
    return activate(x, {"none": "gelu", "tanh": "gelu_tanh"}[node.attributes.get("approximate", "none")])


def _swish(node: Node, x: Tensor) -> Value:
    alpha = node.attributes.get("alpha", 1.0)
    return activate(x, "silu") if alpha == 1 else multiply(x, activate(affine(x, alpha), "sigmoid"))


def cast(x: Tensor, dtype: str) -> Tensor:
    indices = x.dtype == "int64" and dtype == "int32"
    if not (dtype in ("float32", "float64") or indices or np.can_cast(x.dtype, dtype)):
        raise NodeError(f"casting {x.dtype} to {dtype} changes values")
    return Tensor(x.step, x.index, dtype)


def _named(node: Node, x: Tensor) -> Tensor:
    return activate(x, _NAMED[node.op])


def _sum(node: Node, *values: Value) -> Value:
    return functools.reduce(add, values)


OPERATORS: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(_NAMED, _named),
    "Add": _sum,
    "Sum": _sum,
    "Sub": _subtract,
    "Div": _divide,
    "Pow": _power,
    "Clip": _clip,
    "Min": _extreme,
    "Max": _extreme,
    "LeakyRelu": _leaky_relu,
    "Selu": _selu,
    "Celu": _celu,
    "HardSigmoid": _hard_sigmoid,
    "Gelu": _gelu,
    "Swish": _swish,
    "Mul": lambda node, a, b: multiply(a, b),
    "Reciprocal": lambda node, x: _divide(node, np.ones(()), x),
    "Neg": lambda node, x: affine(x, -1.0),
    "Abs": lambda node, x: _two_slopes(x, -1.0),
    "PRelu": lambda node, x, slope: _two_slopes(computed(x), constant(slope, "slope")),
    "Elu": lambda node, x: _elu(x, node.attributes.get("alpha", 1.0)),
    "HardSwish": lambda node, x: multiply(x, clip(affine(x, 1 / 6, 0.5), 0.0, 1.0)),
}
