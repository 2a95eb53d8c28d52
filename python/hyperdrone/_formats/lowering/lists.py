"""Removes the lists through which torch's ONNX exporter, unless it optimises, passes the parts of a split."""

from dataclasses import replace

import numpy as np

from ..._arrays import Array
from ..program import Node, Program, unique_name


def without_lists(program: Program) -> Program:
    """Turn each SequenceAt of a SplitToSequence into a Slice, where sizes and position are constant."""
    splits = {name: n for n in program.nodes if n.op == "SplitToSequence" for name in n.outputs}
    if not splits:
        return program
    constants, nodes = dict(program.constants), []
    literals = {
        name: n.attributes.get("value") for n in program.nodes if n.op == "Constant" for name in n.outputs
    }
    known = {name: np.asarray(value) for name, value in (literals | constants).items()}
    taken = {
        *constants,
        *(x.name for x in program.inputs),
        *(name for n in program.nodes for name in n.outputs),
    }
    for node in program.nodes:
        split = splits.get(node.inputs[0]) if node.op == "SequenceAt" and len(node.inputs) == 2 else None
        if split and (cut := _cut(split, known, node.inputs[1])):
            names = [unique_name(f"{key} of {node.outputs}", taken) for key in ("start", "stop", "axis")]
            constants.update((name, np.array([n])) for name, n in zip(names, cut, strict=True))
            node = replace(node, op="Slice", inputs=[split.inputs[0], *names])
        nodes.append(node)
    return replace(program, nodes=nodes, constants=constants)


def _cut(split: Node, known: dict[str, Array], position: str) -> tuple[int, int, int] | None:
    """Return the start, the stop and the axis of one part."""
    names, axis = [*split.inputs[1:], position], split.attributes.get("axis", 0)
    if split.problem or len(names) != 2 or not all(n in known and known[n].dtype.kind == "i" for n in names):
        return None
    sizes, index = (known[name] for name in names)
    if index.size != 1 or (i := int(index.item())) < 0 or (sizes.ndim and i >= sizes.size):
        return None
    start = int(sizes.ravel()[:i].sum()) if sizes.ndim else i * int(sizes)
    return start, start + int(sizes.flat[i if sizes.ndim else 0]), axis
