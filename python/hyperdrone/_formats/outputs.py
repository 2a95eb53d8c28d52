"""Names and chooses the outputs of a model that is already built."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import replace

from .._bridge import core, create, request
from .._errors import ArgumentError
from .._model.metadata import Signal
from .._model.model import Model, adopt_model
from .source import Source


def own_names(count: int) -> list[str]:
    """Return what our ONNX files call a model's outputs."""
    return ["output"] if count == 1 else [f"output_{i}" for i in range(count)]


def name_outputs(model: Model, names: Sequence[str]) -> None:
    """Keep the source's names for several outputs as signals, if they give distinct C macros."""
    macros = {re.sub(r"[\W_]+", "_", name.upper()).strip("_") for name in names}
    if 1 < len(names) == len(macros) and all(re.fullmatch(r"[A-Za-z][\w.]{0,47}", n, re.A) for n in names):
        sizes = map(math.prod, model.output_shapes)
        model.metadata = replace(model.metadata, outputs=list(map(Signal, names, sizes)))


def keep_outputs(model: Model, wanted: Sequence[str | int], source: Source) -> Model:
    """Return a model with only these outputs. A signal that covers exactly one output also names it."""
    count = len(model.output_shapes)
    names = own_names(count)
    known: dict[str | int, int] = {key: i for i in range(count) for key in (i, str(i), names[i])}
    outputs = _spans([math.prod(shape) for shape in model.output_shapes])
    signals = model.metadata.outputs
    for signal, span in zip(signals, _spans([signal.size for signal in signals]), strict=True):
        if span in outputs:
            known[signal.name] = outputs.index(span)
            names[known[signal.name]] = signal.name
    for each in wanted:
        if each not in known:
            listed = ", ".join(
                f"{i}: {names[i]!r} {list(shape)}" for i, shape in enumerate(model.output_shapes)
            )
            cause = f"it has no output {each!r}; its outputs are {listed}"
            raise ArgumentError(f"cannot load {source.name}: {cause}")
    positions = [known[each] for each in wanted]
    if positions == list(range(count)):
        return model
    return adopt_model(create(core.SelectOutputs, model._handle, request(outputs=positions))[0])


def _spans(sizes: list[int]) -> list[tuple[int, int]]:
    return list(itertools.pairwise(itertools.accumulate(sizes, initial=0)))


def in_asked_form(model: Model, outputs: object) -> Model:
    """Make the model return a tuple if `outputs` is a list, even of one, and an array otherwise."""
    as_tuple = isinstance(outputs, list | tuple)
    if outputs is None or model._tuples == as_tuple:
        return model
    return adopt_model(create(core.SelectOutputs, model._handle, request(outputs=[0], as_tuple=as_tuple))[0])
