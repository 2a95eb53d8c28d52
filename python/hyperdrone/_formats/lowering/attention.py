"""The operators that are made of matrix products: Attention and Einsum."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..._arrays import Array
from ..program import Node
from .elementwise import add, multiply
from .features import OPERATORS as FEATURES
from .masks import lower_chain, masked_softmax
from .products import swapped, viewed
from .refusal import NodeError, bounded
from .tensor import Tensor, Value, computed

_SETTINGS = {
    "is_causal",
    "scale",
    "q_num_heads",
    "kv_num_heads",
    "qk_matmul_output_mode",
    "softmax_precision",
}
# Attributes that are supported only with the value that turns them off.
_OFF = {"softcap": 0, "left_window_size": -1, "right_window_size": -1}


def _attention(node: Node, q: Value, k: Value, v: Value, mask: Array | None = None, *past: Value) -> Value:
    """Without q_num_heads, the operands are [..., tokens, features] of any rank, as in torch."""
    get = node.attributes.get
    if past:
        raise NodeError("past keys and values, and their lengths, are not supported")
    if wrong := [
        name for name, value in node.attributes.items() if name not in _SETTINGS and value != _OFF.get(name)
    ]:
        raise NodeError(f"{wrong[0]}={get(wrong[0])!r} is not supported")
    if packed := len(q.shape) == 3 and "q_num_heads" in node.attributes:
        q = _heads(q, node.attributes["q_num_heads"])
        k, v = (_heads(x, node.attributes["kv_num_heads"]) for x in (k, v))
    k, v = _for_each_head(k, q), _for_each_head(v, q)
    if not isinstance(q, Tensor) and not isinstance(k, Tensor):
        raise NodeError("its queries and keys are both constant")
    scale = np.asarray(get("scale", 1 / math.sqrt(q.shape[-1])))
    scores = multiply(FEATURES["MatMul"](node, q, swapped(k)), scale)
    shift = np.zeros(()) if mask is None else np.where(mask, 0.0, -np.inf) if mask.dtype == bool else mask
    if get("is_causal"):
        shift = np.where(np.tri(*scores.shape[-2:], dtype=np.bool_), shift, -np.inf)
    softmax = replace(node, attributes={})
    if (shift > -np.finfo(np.float32).max).all():
        weights = FEATURES["Softmax"](softmax, add(scores, shift))
    else:
        weights = masked_softmax(softmax, computed(scores), np.ones(()), shift)
    y = FEATURES["MatMul"](node, weights, v)
    return viewed(y, lambda x: x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1)) if packed else y


def _heads(value: Value, count: int) -> Value:
    return viewed(value, lambda x: x.reshape(*x.shape[:2], count, -1).swapaxes(1, 2))


def _for_each_head(value: Value, q: Value) -> Value:
    """Repeat keys or values that a group of heads shares."""
    if min(len(value.shape), len(q.shape)) < 3 or value.shape[-3] >= q.shape[-3]:
        return value
    group = q.shape[-3] // value.shape[-3]
    bounded((group, *value.shape))
    return viewed(value, lambda x: x.repeat(group, -3))


def _einsum(node: Node, *operands: Value) -> Value:
    terms, wanted = _labels(node.attributes["equation"], [len(x.shape) for x in operands])
    everywhere = "".join(terms)
    summed = [label for label in dict.fromkeys(everywhere) if label not in wanted]
    if any(len(set(term)) < len(term) for term in terms) or any(everywhere.count(n) < 2 for n in summed):
        raise NodeError("a diagonal, or a sum within one operand, is not supported")
    y, held = operands[0], terms[0]
    for i in range(1, len(operands)):
        y, held = _contracted(node, y, held, operands[i], terms[i], wanted + "".join(terms[i + 1 :]))
    return viewed(y, lambda x: x.transpose([held.index(label) for label in wanted]))


def _labels(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """Return one label for each axis of the operands and of the result. Those for "..." are digits."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    hidden = [rank - len(term) + 3 if "..." in term else 0 for term, rank in zip(terms, ranks, strict=True)]
    digits = "0123456789"[: max(hidden)]
    if not arrow:
        right = "..." + "".join(sorted(n for n in left if n.isalpha() and left.count(n) == 1))
    terms = [term.replace("...", digits[len(digits) - n :]) for term, n in zip(terms, hidden, strict=True)]
    if list(map(len, terms)) != ranks:
        raise ValueError(f"the equation {equation!r} does not fit its operands")
    return terms, right.replace("...", digits)


def _contracted(node: Node, a: Value, left: str, b: Value, right: str, kept: str) -> tuple[Value, str]:
    """Multiply two operands, and sum over their common labels that are not kept."""
    summed = [n for n in left if n in right and n not in kept]
    rows, columns = [n for n in left if n not in right], [n for n in right if n not in left]
    shared = [n for n in left if n in right and n in kept]

    def matrices(value: Value, labels: str, first: list[str], second: list[str]) -> Value:
        def move(x: Array) -> Array:
            x = x.transpose([labels.index(n) for n in (*shared, *first, *second)])
            return x.reshape(*x.shape[: len(shared)], math.prod(x.shape[len(shared) :][: len(first)]), -1)

        return viewed(value, move)

    sizes = [a.shape[left.index(n)] for n in rows] + [b.shape[right.index(n)] for n in columns]
    a, b = matrices(a, left, rows, summed), matrices(b, right, summed, columns)
    if not isinstance(a, Tensor) and not isinstance(b, Tensor):
        raise NodeError("its first two operands are both constant")
    y = FEATURES["MatMul"](node, a, b)
    return viewed(y, lambda x: x.reshape((*x.shape[:-2], *sizes))), "".join(shared + rows + columns)


OPERATORS: dict[str, Callable[..., Value]] = {
    "Attention": _attention,
    "Einsum": _einsum,
    "MaskedSoftmax": lower_chain,  # Not ONNX's: masks.py makes it.
}
