"""What an ONNX file holds besides its graph: metadata, and the annotations that `export_onnx` adds."""

import json
from dataclasses import replace
from typing import Any

from .._errors import Error
from .._model.metadata import metadata_from_json, metadata_to_json
from .._model.model import Model
from .outputs import own_names

_PREFIX = "hyperdrone."
_MAX_NAME, _MAX_NOTES = 256, 1 << 20  # In bytes, as the core checks them.
GUARD = "hyperdrone: replaces the rows in which a layer got NaN, infinity or a bad index"
MARKS_TRAINED = "hyperdrone: the initializers that training changes say so"
TRAINED = "hyperdrone: changed by training"


def trained_initializers(proto: Any) -> list[str] | None:
    """Return the names of the trainable initializers, or None if the file does not mark them."""
    if proto.graph.doc_string != MARKS_TRAINED:
        return None
    return [tensor.name for tensor in proto.graph.initializer if tensor.doc_string == TRAINED]


def own_outputs(proto: Any) -> tuple[str, ...]:
    """Return the names of the outputs if `export_onnx` wrote several, and nobody has changed them."""
    names = [value.name for value in proto.graph.output if not str(value.name).startswith("next_")]
    own = proto.graph.doc_string == MARKS_TRAINED and len(names) > 1 and names == own_names(len(names))
    return tuple(names) if own else ()


def drop_guards(proto: Any) -> None:
    """Remove the NaN guards that `export_onnx` added. A model handles bad values itself."""
    for node in proto.graph.node:
        if node.op_type == "Where" and node.doc_string == GUARD and len(node.input) == 3:
            node.op_type, node.input[:] = "Identity", [node.input[1]]


def properties(model: Model) -> dict[str, str]:
    """Return the file's metadata. A note keeps its own name, unless that clashes with our prefix."""
    fields, notes = metadata_to_json(model.metadata), model.metadata.notes
    plain = {name: text for name, text in notes.items() if not name.startswith(_PREFIX)}
    fields["notes"] = {name: text for name, text in notes.items() if name not in plain}
    return {_PREFIX + name: json.dumps(value) for name, value in fields.items() if value} | plain


def restore_metadata(proto: Any, model: Model) -> list[str]:
    """Set the model's metadata from the file. Return warnings for whatever does not fit the model."""
    entries = [(_text(entry.key), _text(entry.value)) for entry in proto.metadata_props]
    if proto.doc_string:
        entries.append(("doc_string", _text(proto.doc_string)))
    warnings = []
    try:
        own = {
            key.removeprefix(_PREFIX): json.loads(text) for key, text in entries if key.startswith(_PREFIX)
        }
        model.metadata = metadata_from_json(own)
    except (Error, ValueError, TypeError, RecursionError):
        warnings.append("the file's signals and control rate do not fit its graph, and are left out")
    others = [(key, text) for key, text in entries if not key.startswith(_PREFIX)]
    notes, left_out = _fitting([*model.metadata.notes.items(), *others])
    model.metadata = replace(model.metadata, notes=notes)
    if left_out:
        names = ", ".join(f"{name!r:.60}" for name in left_out[:5]) + ", ..." * (len(left_out) > 5)
        warnings.append(
            f"the file's notes {names} are left out: a name has 1 to {_MAX_NAME} bytes, "
            f"and all notes together at most {_MAX_NOTES >> 20} MiB"
        )
    return warnings


def _text(value: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="backslashreplace")


def _fitting(entries: list[tuple[str, str]]) -> tuple[dict[str, str], list[str]]:
    """Return the notes that a model can hold, smallest first, and the names of the others."""
    texts: dict[str, list[str]] = {}
    for name, text in dict.fromkeys(entries):
        texts.setdefault(name, []).append(text)
    joined = {name: "\n".join(parts) for name, parts in texts.items()}
    notes, room = {}, _MAX_NOTES
    for size, name in sorted((len((name + text).encode()), name) for name, text in joined.items()):
        if 0 < len(name.encode()) <= _MAX_NAME and size <= room:
            notes[name], room = joined[name], room - size
    return notes, [name for name in joined if name not in notes]
