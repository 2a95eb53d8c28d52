"""A model's resolved graph, whose operations are the types of Go's internal/graph/ops.go."""

import json
import re
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, TypeAlias

from .._arrays import Shape
from .._bridge import control, core

# An operation's fields, in snake case. Sizes are those of one row.
Op: TypeAlias = SimpleNamespace


@dataclass(frozen=True)
class Node:
    path: str
    """The prefix of its parameters' names."""
    label: str
    """Names the layer in a message."""
    type: str
    """The operation, such as "Affine"."""
    op: Op
    inputs: list[int]
    """The values that it reads. They are numbered with the model's inputs first, then one for each node."""
    shape: Shape
    multiply_adds: int


def read_graph(handle: Any, *, pruned: bool = False) -> tuple[list[Node], list[int]]:
    """Return the nodes and the outputs' numbers. `pruned` drops nodes that cannot affect an output."""
    graph = json.loads(control(core.DescribeGraph, handle, pruned))
    nodes = [Node(**row | {"op": _fields(row["op"]), "shape": tuple(row["shape"])}) for row in graph["nodes"]]
    return nodes, graph["outputs"]


def _fields(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return Op(**{re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower(): _fields(v) for name, v in value.items()})
