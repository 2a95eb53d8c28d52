"""The operators that work along an axis of features."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ... import nn
from ..._arrays import Array
from ..program import Node
from .arrange import arrange, join, reshape
from .elementwise import add, affine, clip, multiply
from .moving import concatenate
from .products import product
from .refusal import NodeError
from .tensor import Slots, Tensor, Value, computed, constant, features_last, same_in_all_rows


def reorder_weights(x: Tensor, weights: Array) -> tuple[Tensor, Array]:
    """Reorder the columns of weights [units, n] instead of the features, which costs nothing at run time."""
    if weights.ndim != 2 or x.shape[-1:] != weights.shape[1:] or not weights.size:
        raise ValueError(f"weights of shape {list(weights.shape)} do not fit an input of {list(x.shape)}")
    order = np.argsort(x.index[(0,) * (len(x.shape) - 1)], kind="stable")
    return x.view(x.index[..., order]), weights[:, order]


def _dense(x: Tensor, weights: Array) -> Tensor:
    x, weights = reorder_weights(x, weights)
    slots, units = Slots(x, 1), len(weights)
    step = slots.gather()
    step = step.then(nn.Dense(units), (*step.shape[:-1], units), weights=weights)
    return slots.result(step, (units,))


def _matmul(node: Node, a: Value, b: Value) -> Tensor:
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return product(a, b)
    x, weights = (a, constant(b, "weights")) if isinstance(a, Tensor) else (computed(b), a)
    if weights.ndim == 3 and weights.shape[:1] == x.shape[-3:-2] and (weights == weights[:1]).all():
        weights = weights[:1]  # torch's decompositions repeat the matrix for each row.
    if math.prod(weights.shape[:-2]) != 1 or weights.ndim > max(len(x.shape), 2):
        return product(a, b)
    matrix = weights.reshape(weights.shape[-2:])
    axis = -1 if x is a or len(x.shape) == 1 else -2
    y = _dense(x.moved([axis], [-1]), np.atleast_2d(matrix.T if x is a else matrix))
    return y.view(y.index[..., 0]) if matrix.ndim == 1 else y.moved([-1], [axis])


def _gemm(node: Node, a: Value, b: Value, c: Value | None = None) -> Value:
    get = node.attributes.get
    if len(a.shape) != 2 or len(b.shape) != 2:
        raise ValueError(f"it needs two matrices, not {list(a.shape)} and {list(b.shape)}")

    def prepared(value: Value, flip: bool, scale: float) -> Value:
        if isinstance(value, Tensor):
            return value.view(value.index.T) if flip else value
        return (value.T if flip else value) * scale

    alpha = get("alpha", 1.0)
    y = _matmul(node, prepared(a, get("transA", 0), alpha), prepared(b, get("transB", 0), alpha))
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        y = affine(y, alpha)
    return y if c is None else add(y, multiply(c, np.asarray(get("beta", 1.0))))


def _concat(node: Node, *parts: Value) -> Tensor:
    axis = node.attributes["axis"]
    parts = tuple(part for part in parts if math.prod(part.shape))
    tensors = [part for part in parts if isinstance(part, Tensor)]
    index = concatenate(node, *(part.index if isinstance(part, Tensor) else part for part in parts))
    if len(tensors) == len(parts) and all(x.step is tensors[0].step for x in tensors):
        return tensors[0].view(index)
    if len(tensors) == len(parts) and np.diff(tensors[0].rows, axis=axis).any():
        return _stacked_rows(node, tensors)
    # A computed part sets the layout, since an input's is often not the one that layers need.
    slots = Slots(min(tensors, key=lambda x: x.step.layer is None).moved([axis], [-1]), 1)
    lead, steps = slots.gather().shape[:-1], []
    for part in parts:
        if isinstance(part, Tensor):
            steps.append(arrange(part.step, slots.of(part.moved([axis], [-1])).reshape(*lead, -1)))
        else:
            values = same_in_all_rows(slots.grouped(np.moveaxis(part, axis, -1))).ravel()
            step = slots.tensor.step.then(nn.LearnedVector(values.size), values.shape, values=values)
            steps.append(reshape(step, (*lead, part.shape[axis])))
    return slots.result(join(steps), (index.shape[axis],)).moved([-1], [axis])


def _stacked_rows(node: Node, tensors: list[Tensor]) -> Tensor:
    """Join along the batch, as torch does with its layers' last states before it splits them again."""
    step = join([reshape(x.step, (x.step.size,)) for x in tensors])
    starts = np.cumsum([0, *(x.step.size for x in tensors[:-1])])
    parts = [x.rows * step.size + start + x.positions for x, start in zip(tensors, starts, strict=True)]
    return Tensor(step, concatenate(node, *parts), tensors[0].dtype)


def _softmax(node: Node, x: Tensor) -> Tensor:
    axis, shape = range(len(x.shape))[node.attributes.get("axis", -1)], x.shape
    if node.attributes.get("through_last_axis"):  # The rule before opset 13.
        x = x.view(x.index.reshape(*shape[:axis], -1))
    slots = Slots(x.moved([axis], [-1]), 1)
    y = slots.result(slots.gather().then(nn.Softmax()), (x.shape[axis],)).moved([-1], [axis])
    return y.view(y.index.reshape(shape))


def _argmax(node: Node, x: Tensor) -> Tensor:
    axis = node.attributes.get("axis", 0)
    slots = Slots((x if node.op == "ArgMax" else affine(x, -1.0)).moved([axis], [-1]), 1)
    step = slots.gather()
    y = slots.result(step.then(nn.ArgMax(), (*step.shape[:-1], 1)), ())
    return Tensor(
        y.step, np.expand_dims(y.index, axis) if node.attributes.get("keepdims", 1) else y.index, "int64"
    )


def _compare(node: Node, a: Value, b: Value) -> Tensor:
    """x > bound is the argmax of (bound, x), since the first wins a tie."""
    x, bound = (a, constant(b, "second operand")) if isinstance(a, Tensor) else (computed(b), a)
    strict = not node.op.endswith("OrEqual")
    x_second = (node.op.startswith("Greater") == (x is a)) == strict
    fixed, bounds = np.array([x_second, not x_second]), bound[..., None]
    pair = clip(x.view(x.index[..., None]), np.where(fixed, bounds, -np.inf), np.where(fixed, bounds, np.inf))
    y = _argmax(replace(node, op="ArgMax", attributes={"axis": -1, "keepdims": 0}), pair)
    return replace(y if strict else affine(y, -1.0, 1.0), dtype="bool")


def _round_probability(node: Node, x: Tensor) -> Tensor:
    return replace(_compare(replace(node, op="Greater"), x, np.array(0.5)), dtype=x.dtype)


def _rms_norm(node: Node, x: Value, scale: Value | None = None) -> Value:
    """(x, -x) has a mean of zero, so layer normalisation divides it by the root mean square of x."""
    x = computed(x)
    axis = range(len(x.shape))[node.attributes.get("axis", -1)]
    flat = x.view(x.index.reshape(*x.shape[:axis], -1))
    node = replace(node, attributes={**node.attributes, "axis": -1})
    both = computed(_layer_norm(node, _concat(node, flat, affine(flat, -1.0))))
    y = both.view(both.index[..., : flat.shape[-1]].reshape(x.shape))
    return y if scale is None else multiply(y, scale)


def _layer_norm(node: Node, x: Value, scale: Value | None = None, bias: Value | None = None) -> Value:
    x = computed(x)
    axis = range(len(x.shape))[node.attributes.get("axis", -1)]
    slots = Slots(x.view(x.index.reshape(*x.shape[:axis], -1)), 1)
    step = slots.gather()
    y = slots.result(step.then(nn.LayerNorm(eps=_epsilon(node))), x.shape[axis:])
    scaled = y if scale is None else multiply(y, scale)
    return scaled if bias is None else add(scaled, bias)


def _epsilon(node: Node) -> float:
    value = float(node.attributes.get("epsilon", 1e-5))
    if not value > 0:
        raise NodeError(f"its epsilon must be positive, not {value}")
    return unrounded(value)


def unrounded(value: float) -> float:
    """Undo the rounding to float32 of an attribute such as 1e-5."""
    return float(str(np.float32(value))) if float(np.float32(value)) == value else value


def _batch_norm(node: Node, x: Value, *statistics: Value) -> Tensor:
    shape = (x.shape[1], *[1] * (len(x.shape) - 2))
    # An untrained layer has the same values in all channels, so add 0, 1, 2, ... to identify that axis.
    given = [np.arange(shape[0]), *(constant(s, "statistics") for s in statistics)]
    x, (_, *arrays) = features_last(computed(x), *(each.reshape(shape) for each in given))
    parameters = dict(zip(("gamma", "beta", "running_mean", "running_var"), arrays, strict=True))
    return x.held_by(x.step.then(nn.BatchNorm(eps=_epsilon(node)), None, **parameters))


def embed(node: Node, table: Value, indices: Tensor) -> Tensor:
    weights = constant(table, "table")
    axis = range(weights.ndim)[node.attributes.get("axis", 0)]
    weights = np.moveaxis(weights, axis, 0)
    slots, flat = Slots(indices, 0), weights.reshape(len(weights), -1)
    step = arrange(indices.step, slots.positions)
    step = step.then(nn.Embedding(*flat.shape), (slots.count, flat.shape[1]), weights=flat)
    y = Tensor(step, slots.result(step, weights.shape[1:]).index, weights.dtype.name)
    return y.moved(range(len(indices.shape), len(indices.shape) + axis), range(axis))


OPERATORS: dict[str, Callable[..., Value]] = {
    "MatMul": _matmul,
    "Gemm": _gemm,
    "Concat": _concat,
    "Softmax": _softmax,
    "ArgMax": _argmax,
    "ArgMin": _argmax,
    "LayerNormalization": _layer_norm,
    "RMSNormalization": _rms_norm,
    **dict.fromkeys(("Greater", "GreaterOrEqual", "Less", "LessOrEqual"), _compare),
    "RoundProbability": _round_probability,  # Not ONNX's: patterns.py makes it.
    "BatchNormalization": _batch_norm,
}
