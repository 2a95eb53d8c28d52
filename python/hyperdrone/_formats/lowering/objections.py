"""Reasons why a node is unsupported, whatever its inputs."""

from typing import Any

from ..program import FAST_ACTIVATIONS, Node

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


def objection(node: Node) -> str:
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
