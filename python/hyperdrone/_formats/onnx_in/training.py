"""Decides which parameters of a model from an ONNX file are trainable.

A file from `export_onnx` marks them. In other files, initializers are trainable and Constant nodes are not.
"""

from collections import Counter
from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np

from ..._arrays import Array
from ..lowering import Draft, Marks, UntrainableError, as_trained, drafted, frozen
from ..lowering.moving import MOVES
from ..onnx_metadata import trained_initializers
from ..program import ELEMENT_TYPES, Node, Program, UnsupportedError
from ..source import Choices

_FLOATS = [ELEMENT_TYPES[name] for name in ("float16", "float32", "float64")]
# The operands that can become a layer's parameters.
_SLOTS = {
    **dict.fromkeys(("Gemm", "MatMul", "Conv", "LayerNormalization", "BatchNormalization"), slice(None)),
    **dict.fromkeys(("Add", "Mul"), slice(None)),
    **dict.fromkeys(("GRU", "LSTM"), slice(1, 4)),
    "Gather": slice(1),
}


def trainable(proto: Any, program: Program, draft: Draft, choices: Choices, capability: str) -> Draft:
    literals = {
        node.outputs[0]: value
        for node in program.nodes
        if node.op == "Constant" and node.outputs and _is_float(value := node.attributes.get("value"))
    }
    stored = {name: value for name, value in program.constants.items() if _is_float(value)}
    if all(value.size == 1 for value in stored.values()):  # Some exporters write no initializers.
        stored, literals = stored | literals, {}
    marks, own = Marks(), trained_initializers(proto)
    if own is None:
        names = _in_doubt(program, stored, literals)
        marks.fixed = literals.keys() & names
    else:
        names = [name for name in own if name in stored]
    tensors = stored | literals
    values = {name: marks.add(name, tensors[name].shape) for name in names}
    try:
        marked = drafted(_with_values(program, values), choices) if values else draft
        return as_trained(draft, marked, marks, complete=own is not None)[0]
    except UnsupportedError:
        return frozen(draft, UntrainableError("its graph is valid only for these exact weights"), capability)
    except UntrainableError as error:
        return frozen(draft, error, capability)


def _is_float(value: object) -> TypeGuard[Array]:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.size > 0


def _in_doubt(program: Program, stored: dict[str, Array], literals: dict[str, Array]) -> list[str]:
    """Name the weights that are constants, or that several nodes use.

    Exporters merge equal initializers, so sharing a uniform one, such as a new bias, does not mean a tie.
    """
    varied = {name for name, value in (stored | literals).items() if _is_varied(value)}
    weights = varied.intersection(stored)
    origins = {name: {name} for name in (*weights, *literals)}
    computed = {x.name for x in program.inputs}
    uses: Counter[str] = Counter()
    for node in program.nodes:
        if node.op in ("Constant", "Shape", "Size"):
            continue
        if computed.isdisjoint(node.inputs):
            moves = node.op in (*MOVES, "Concat", "Cast")
            found = {name for each in node.inputs for name in origins.get(each, ())}
            origins |= dict.fromkeys(node.outputs, found if moves else found & weights)
            continue
        computed.update(filter(None, node.outputs))
        for each in node.inputs[_SLOTS.get(node.op, slice(0))]:
            uses.update(name for name in origins.get(each, ()) if _can_be_weights(node, name in varied))
    return sorted(name for name, count in uses.items() if count > 1 or name in literals)


def _is_varied(value: Array) -> bool:
    """Equal rows are a constant that an exporter has repeated for a fixed batch."""
    first = value[0] if value.ndim > 1 and len(value) > 1 else value.flat[0]
    return bool((value != first).any())


def _can_be_weights(node: Node, varied: bool) -> bool:
    """A single number in a sum or a product may be part of an activation or a cell."""
    return varied or node.op not in ("Add", "Mul")


def _with_values(program: Program, values: dict[str, Array]) -> Program:
    def changed(node: Node) -> Node:
        if node.op == "Constant" and node.outputs and node.outputs[0] in values:
            return replace(node, attributes={"value": values[node.outputs[0]]})
        if node.op == "Cast" and node.attributes.get("to") in _FLOATS:  # It would round the marks.
            return replace(node, attributes={"to": ELEMENT_TYPES["float64"]})
        return node

    constants = {name: values.get(name, value) for name, value in program.constants.items()}
    return replace(program, nodes=list(map(changed, program.nodes)), constants=constants)
