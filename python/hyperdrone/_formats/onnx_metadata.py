"""What `export_onnx` notes in a file for `load`: the metadata, its guards and what trains."""

import json
from typing import Any

from .._errors import Error
from .._model.metadata import metadata_from_json, metadata_to_json
from .._model.model import Model
from .outputs import own_names

_PREFIX = "hyperdrone."
GUARD = "hyperdrone: replaces the rows in which a layer got NaN, infinity or a bad index"
MARKS_TRAINED = "hyperdrone: the initializers that training changes say so"
TRAINED = "hyperdrone: changed by training"


def trained_initializers(proto: Any) -> list[str] | None:
    """None if the file does not say."""
    if proto.graph.doc_string != MARKS_TRAINED:
        return None
    return [tensor.name for tensor in proto.graph.initializer if tensor.doc_string == TRAINED]


def own_outputs(proto: Any) -> tuple[str, ...]:
    """Return the names of the outputs if `export_onnx` wrote several, and nobody has changed them."""
    names = [value.name for value in proto.graph.output if not str(value.name).startswith("next_")]
    own = proto.graph.doc_string == MARKS_TRAINED and len(names) > 1 and names == own_names(len(names))
    return tuple(names) if own else ()


def drop_guards(proto: Any) -> None:
    """A model needs none, as it lets NaN through, refuses a bad index and protects its state."""
    for node in proto.graph.node:
        if node.op_type == "Where" and node.doc_string == GUARD and len(node.input) == 3:
            node.op_type, node.input[:] = "Identity", [node.input[1]]


def properties(model: Model) -> dict[str, str]:
    fields = metadata_to_json(model.metadata)
    return {_PREFIX + name: json.dumps(value) for name, value in fields.items() if value}


def restore_metadata(proto: Any, model: Model) -> list[str]:
    """Return a note if it does not fit, as after an edit of the graph."""
    try:
        entries = [entry for entry in proto.metadata_props if entry.key.startswith(_PREFIX)]
        model.metadata = metadata_from_json(
            {e.key.removeprefix(_PREFIX): json.loads(e.value) for e in entries}
        )
    except (Error, ValueError, TypeError, RecursionError):
        return ["the file's signals, control rate and notes do not fit its graph, and are left out"]
    return []
