"""Reasons why a node is unsupported, and advice on what to use instead.

A `NodeError` means that we cannot lower a valid node. A ValueError means that the source could not run
either.
"""

import math
from collections.abc import Iterable
from typing import Any

from ..program import FAST_ACTIVATIONS, Node

MAX_ELEMENTS = 1 << 26


class NodeError(Exception):
    """A node cannot be translated or lowered. The message is shown after the node's label."""


class RowError(NodeError):
    """A node mixes rows. A different choice of batch and time axes may avoid that."""

    def __init__(self, cause: str = "it mixes the rows of a batch or the steps of a sequence") -> None:
        super().__init__(cause)


def bounded(shape: Iterable[int]) -> tuple[int, ...]:
    """Check that a shape is valid and not too large, before allocating an array of that shape."""
    sizes = tuple(int(size) for size in shape)
    if min(sizes, default=0) < 0:
        raise ValueError(f"the shape {list(sizes)} has a negative size")
    if math.prod(max(size, 1) for size in sizes) > MAX_ELEMENTS:
        raise NodeError(f"a value of shape {list(sizes)} is too large")
    return sizes


_RANDOM = {
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
    "Multinomial",
    "Bernoulli",
}
_CELL = {"direction": "forward", "clip": None, "input_forget": 0}

# The only value that is supported for each of these attributes.
_REQUIRED: dict[str, dict[str, Any]] = {
    "ArgMax": {"select_last_index": 0},
    "ArgMin": {"select_last_index": 0},
    "BatchNormalization": {"training_mode": 0, "spatial": 1},
    "GRU": {**_CELL, "activations": ["Sigmoid", "Tanh"]},
    "LSTM": {**_CELL, "activations": ["Sigmoid", "Tanh", "Tanh"]},
    "Resize": {"antialias": 0, "keep_aspect_ratio_policy": "stretch"},
}


def why_unsupported(node: Node) -> str:
    """Return why a node is unsupported whatever its inputs are, or "" if there is no such reason."""
    if node.op in _RANDOM:
        return "it draws random numbers; export the deterministic action instead"
    if node.problem:
        return node.problem
    get = node.attributes.get
    wrong = [name for name, value in _REQUIRED.get(node.op, {}).items() if get(name, value) != value]
    if get("activations") is FAST_ACTIVATIONS:
        wrong.remove("activations")
    if node.op != "Conv" and any(step != 1 for step in get("dilations") or ()):
        wrong.append("dilations")
    return " and ".join(f"{name}={get(name)!r}" for name in wrong) + " is not supported" if wrong else ""


_AFTER = "give its input as the output, and apply it in your own code"
_STEP = (
    "export one step with its state as inputs and outputs, or unroll the loop "
    "(unroll=True for a recurrent layer of Keras)"
)

# ONNX's operators and torch's, in lower case and without underscores.
_ADVICE = {
    ("where", "maskedfill"): (
        "use clamp, minimum or maximum for a limit, or blend with a mask m of 0 and 1 as m * a + (1 - m) * b"
    ),
    ("sign", "sgn"): "for float x, write (x > 0).float() - (x < 0).float()",
    ("erf", "erfc"): "it is supported only within GELU, so use the framework's own GELU",
    ("logsoftmax", "reducelogsumexp", "logsumexp"): "give the logits, their softmax or their argmax instead",
    ("convtranspose",): "upsample and then convolve, which needs training again",
    ("loop", "scan", "whileloop"): _STEP,
    ("if", "cond"): "export only the branch that the policy takes in evaluation",
    ("rnn", "rnntanh", "rnnrelu"): "only GRU and LSTM cells carry state, so train with one of those",
    ("mod", "remainder", "fmod"): (
        "wrap an angle with atan2(sin(x), cos(x)), or take the remainder before the model"
    ),
    ("floor", "ceil", "round", "trunc"): _AFTER,
    ("topk", "sort"): "use max or argmax for the largest alone",
    ("cumsum",): "multiply by a constant triangular matrix of ones",
    ("onehot",): "look the index up in an embedding whose weights are the identity",
    ("scatternd", "scatterelements", "scatter", "indexput"): "join slices with cat or Concat instead",
    ("isnan", "isinf", "nantonum"): "leave the check out: the exported C refuses an input that is not finite",
    ("quantizelinear", "dequantizelinear", "dynamicquantizelinear", "matmulinteger", "qlinearmatmul"): (
        'load the model from before its quantisation, and export that with precision="int16"'
    ),
}
_BY_NAME = {name: advice for names, advice in _ADVICE.items() for name in names}


def unsupported(op: str, kind: str = "operator") -> str:
    advice = _BY_NAME.get(op.lower().replace("_", ""))
    return f"this {kind} is not supported" + (f"; {advice}" if advice else "")


def without_repeated_advice(problems: list[str]) -> list[str]:
    """Keep each piece of advice only for the first node that needs it."""
    unsaid, texts = set(_ADVICE.values()), []
    for text in problems:
        advice = text.rpartition(" is not supported; ")[2]
        said = advice in _ADVICE.values() and advice not in unsaid
        texts.append(text.removesuffix(f"; {advice}") if said else text)
        unsaid.discard(advice)
    return texts
