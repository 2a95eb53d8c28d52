"""Constant masks before a softmax. They hold infinities, which only the softmax makes finite again."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ... import nn
from ..._arrays import Array
from ..program import Node
from .elementwise import affine
from .features import OPERATORS as FEATURES
from .folding import FOLDS
from .refusal import NodeError, bounded
from .tensor import Slots, Tensor, computed

_COMPUTED_MASK = "a mask that depends on the input is not supported"

# A score at or below this is masked out. It also stands in for -inf, which a parameter cannot hold.
_HIDDEN = -1e30
# Sources replace a masked score with this value or a lower one.
_VERY_LOW = -1e4
_LAYOUTS = ("Identity", "Reshape", "Transpose", "Squeeze", "Unsqueeze")
# The operands through which scores can pass, where all others are constant.
_PASSES = {"Where": (1, 2), "Add": (0, 1), "Mul": (0, 1), **dict.fromkeys(("Sub", "Div", *_LAYOUTS), (0,))}

Chain = list[tuple[Node, list[Any]]]
"""Nodes in order, each with its constant operands, and None for the scores."""


def with_mask(node: Node, producers: Mapping[str, Node], values: Mapping[str, Any]) -> Node | None:
    """Make one node of a Softmax and the masking before it, or refuse a node whose mask is computed."""

    def constants(node: Node) -> list[Any]:
        return [x if isinstance(x := values.get(name), np.ndarray) else None for name in node.inputs]

    if node.op == "Attention" and any(node.inputs[3:4]) and constants(node)[3] is None:
        return replace(node, problem=_COMPUTED_MASK)
    if node.op == "Where":
        return _without_guard(node, producers, values) or _refused(node, constants(node))
    found, name = None, node.inputs[0] if node.op == "Softmax" else ""
    chain: Chain = []
    while (producer := producers.get(name)) and producer.op in _PASSES and len(chain) < 16:
        operands = constants(producer)
        places = [i for i, x in enumerate(operands) if x is None]
        if len(places) != 1 or places[0] not in _PASSES[producer.op]:
            break
        chain, name = [(producer, operands), *chain], producer.inputs[places[0]]
        if producer.op == "Where" or any(x is not None and (np.abs(x) >= -_HIDDEN).any() for x in operands):
            found = replace(
                node, op="MaskedSoftmax", inputs=[name], attributes={"softmax": node, "chain": chain}
            )
    return found


def _refused(where: Node, constants: list[Any]) -> Node | None:
    hides = any(x is not None and x.dtype.kind == "f" and (x <= _VERY_LOW).any() for x in constants[1:])
    return replace(where, problem=_COMPUTED_MASK) if hides and constants[0] is None else None


def _without_guard(where: Node, producers: Mapping[str, Node], values: Mapping[str, Any]) -> Node | None:
    """Drop torch's Where(IsNaN(p), 0, p), which handles rows that are masked out entirely."""
    test, softmax = producers.get(where.inputs[0]), producers.get(where.inputs[-1])
    if not (
        test and softmax and (test.op, softmax.op) == ("IsNaN", "Softmax") and test.inputs == softmax.outputs
    ):
        return None
    total = producers.get(softmax.inputs[0])
    if total and total.op == "Add" and not any(isinstance(values.get(x), np.ndarray) for x in total.inputs):
        return replace(where, problem=_COMPUTED_MASK)
    return replace(where, op="Identity", inputs=softmax.outputs)


def lower_chain(node: Node, x: Tensor) -> Tensor:
    """Lower the node that `with_mask` made."""
    index, scale, shift = x.index, np.ones(x.shape), np.zeros(x.shape)
    for link, operands in node.attributes["chain"]:
        if link.op in _LAYOUTS:
            index, scale, shift = (
                FOLDS[link.op](link, each, *operands[1:]) for each in (index, scale, shift)
            )
            continue
        shift = FOLDS[link.op](link, *(shift if each is None else each for each in operands))
        if link.op == "Where":
            scale = np.where(operands[0], *(scale if each is None else 0.0 for each in operands[1:]))
        elif link.op in ("Mul", "Div"):
            scale = FOLDS[link.op](link, *(scale if each is None else each for each in operands))
        index, scale = (np.broadcast_to(each, shift.shape) for each in (index, scale))
    return masked_softmax(node.attributes["softmax"], x.view(index), scale, shift)


def masked_softmax(softmax: Node, x: Tensor, scale: Array, shift: Array) -> Tensor:
    """Return the softmax of x·scale + shift, where the shift may be -inf."""
    shape = bounded(np.broadcast_shapes(x.shape, scale.shape, shift.shape))
    hidden, axis = np.broadcast_to(shift <= _HIDDEN, shape), softmax.attributes.get("axis", -1)
    if hidden.all(axis).any():
        raise NodeError("its mask hides all the scores of a row")
    last = len(shape) > 1 and axis in (-1, len(shape) - 1)
    if last and hidden.any() and (hidden != np.tri(*shape[-2:], dtype=np.bool_)).all():
        slots = Slots(affine(x, np.where(hidden, scale.flat[0], scale), np.where(hidden, 0.0, shift)), 2)
        return slots.result(slots.gather().then(nn.Softmax(causal=True)), shape[-2:])
    x = affine(x, np.where(hidden, 0.0, scale), np.where(hidden, _HIDDEN, shift))
    return computed(FEATURES["Softmax"](softmax, x))
