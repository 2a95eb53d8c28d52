"""A computation as plain data, in ONNX's vocabulary. The ONNX reader and the torch tracer both make one."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._arrays import Array
from .._errors import Error

FAST_ACTIVATIONS = ("FastSigmoid", "FastTanh")
"""The activations of a GRU node with fast_tanh. A file cannot request them, since a file has no tuples."""

GATES = {"GRU": [1, 0, 2], "LSTM": [0, 3, 1, 2]}
"""Where ONNX's gates lie among ours and torch's: z, r, h among r, z, n, and i, o, f, c among i, f, g, o."""

ELEMENT_TYPES = {
    "float32": 1, "uint8": 2, "int8": 3, "uint16": 4, "int16": 5, "int32": 6, "int64": 7,
    "bool": 9, "float16": 10, "float64": 11, "uint32": 12, "uint64": 13,
}  # fmt: skip
"""ONNX's codes for element types, as a Cast uses them."""
INDEX_TYPES = (ELEMENT_TYPES["int32"], ELEMENT_TYPES["int64"])

TO_THE_END = 2**31 - 1
"""A Slice that stops here or later takes the rest of its axis, whatever its size."""


@dataclass
class Node:
    op: str
    """An operator of ONNX's default domain, with the inputs and attributes of opset 20."""
    inputs: list[str]
    """Names of values; "" for an optional one that is left out."""
    outputs: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)
    """Numbers, strings, lists of them, or arrays."""
    label: str = ""
    """How a message names the node to the user, such as 'node "/fc/Gemm" (Gemm)'."""
    problem: str = ""
    """Why the front end could not translate it. That matters only if the output depends on it."""


@dataclass
class Input:
    name: str
    shape: tuple[int | str, ...]
    """With batch and time. A string stands for a free size; equal strings are equal sizes."""
    dtype: str = "float32"
    kept: bool = False
    """Whether the source stores it between calls, so that the caller does not pass it."""
    reset_after: int | None = None
    """For recurrent state, the number of steps after which it is reset."""


@dataclass(frozen=True)
class Result:
    """One of the things that the source returns, as the user knows it."""

    position: int
    name: str
    value: str
    """Its name among the program's outputs."""
    shape: tuple[int | str, ...] | None
    """None if the source does not declare it."""
    kind: str = ""
    """Its type, if it is not an array. The program then has no such output."""


@dataclass
class Program:
    inputs: list[Input]
    """Recurrent state included."""
    outputs: list[str]
    """All of the source's, in order: actions, and perhaps values, log-probabilities and the next state."""
    nodes: list[Node]
    """Each after those that it reads from."""
    constants: dict[str, Array]
    results: list[Result] = field(default_factory=list)
    any_length: bool = False
    """The source takes longer sequences than its inputs' shapes say."""


def needed(nodes: list[Node], outputs: Iterable[str]) -> tuple[list[Node], set[str]]:
    """Return the nodes and the values that some outputs depend on."""
    names, kept = set(outputs), []
    for node in reversed(nodes):
        if names.intersection(node.outputs):
            kept.append(node)
            names.update(filter(None, node.inputs))
    return kept[::-1], names


def in_onnx_order(op: str, parameter: Array) -> Array:
    """Reorder the gates of a GRU's or an LSTM's weights or biases, and add the axis for the direction."""
    blocks = np.split(parameter, len(GATES[op]))
    return np.concatenate([blocks[gate] for gate in GATES[op]])[None]


def unique_name(name: str, taken: set[str]) -> str:
    """Return a name for a new value, like the one asked for, and add it to those taken."""
    while name in taken:
        name += "'"
    taken.add(name)
    return name


class UnsupportedError(Error):
    """Lists every reason why a program cannot become a model. Front ends add the file or module."""

    def __init__(self, problems: list[str]) -> None:
        super().__init__("; ".join(problems))
        self.problems = problems


class ChoiceError(UnsupportedError):
    """`outputs=` does not name an output that a model can return."""
