"""`hyperdrone inspect`."""

import argparse
from collections.abc import Iterator, Sequence

from .._arrays import Shape
from .._model.metadata import Signal, metadata_to_json
from .command import Outcome, declare_model, load_model

SUMMARY = "show a model's layers, shapes, parameters and metadata"
DESCRIPTION = """\
Show a model's layers with their output shapes and parameter counts, and the signals,
control rate and notes that it carries. Shapes leave out batch and time."""
EXAMPLES = """\
examples:
  hyperdrone inspect policy.safetensors
  hyperdrone inspect checkpoint.tar --json    also lists every parameter's shape"""


def declare(parser: argparse.ArgumentParser) -> None:
    declare_model(parser)


def execute(arguments: argparse.Namespace) -> Outcome:
    model = load_model(arguments)
    metadata = model.metadata
    memory = "recurrent" if model.recurrent else "not recurrent"
    products = "" if model.matmul == model.dtype.name else f" with {model.matmul} matmul"
    lines = [
        f"{arguments.file}: {model._size:,} parameters, {model.dtype}{products}, {memory}",
        *model.summary().splitlines()[1:],
        *_several(model.output_shapes),
        *_signals("Inputs", metadata.inputs),
        *_signals("Outputs", metadata.outputs),
    ]
    if metadata.control_rate is not None:
        lines.append(f"Control rate: {metadata.control_rate:g} Hz")
    for name, text in metadata.notes.items():
        lines += [
            f"Note {_printable(name)}:",
            *(f"  {_printable(line)}".rstrip() for line in text.splitlines()),
        ]
    fields = {
        "file": arguments.file,
        "dtype": model.dtype.name,
        "matmul": model.matmul,
        "recurrent": model.recurrent,
        "input_shapes": model.input_shapes,
        "output_shape": model.output_shape,
        "output_shapes": model.output_shapes,
        "parameter_count": model._size,
        "layers": model._facts["summary"],
        "parameters": {name: view.shape for name, view in model.parameters.items()},
        "metadata": metadata_to_json(metadata),
    }
    return Outcome("\n".join(lines), fields)


def _several(shapes: Sequence[Shape]) -> Iterator[str]:
    if len(shapes) > 1:
        yield f"{len(shapes)} outputs: " + ", ".join(f"{i}: {list(shape)}" for i, shape in enumerate(shapes))


def _signals(title: str, signals: Sequence[Signal]) -> Iterator[str]:
    if signals:
        yield f"{title}:"
    start = 0
    for signal in signals:
        span = f"{start}" if signal.size == 1 else f"{start}-{start + signal.size - 1}"
        label = f"{signal.name} ({signal.unit})" if signal.unit else signal.name
        if signal.range:
            label += f"; from {signal.range[0]:g} to {signal.range[1]:g}"
        if signal.frame:
            label += f"; frame: {signal.frame}"
        yield f"  {span:<9} {_printable(label)}"
        start += signal.size


def _printable(text: str) -> str:
    """Keep a file's control characters away from the terminal."""
    return text if text.isprintable() else ascii(text)
