"""Traces, lowers and checks."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from ..._errors import ShapeError
from ..lowering import Draft, built, drafted
from ..outputs import name_outputs
from ..program import UnsupportedError
from ..source import Choices, Imported, Placement
from .batch import retrace, takes_sequences
from .calls import Batch, Trace, kept_problem, questions
from .check import Check
from .precision import first_trace, needs_float64
from .subject import ModuleFailedError, Subject
from .training import trainable
from .translate import translate

_EXACT = Placement("float64", "cpu", "forward")


def convert(module: Any, example: Any, placement: Placement, choices: Choices) -> Imported:
    subject = Subject(module, example)
    for name, x in zip(subject.names, subject.example, strict=True):
        if x.ndim == 0 or x.numel() == 0:
            raise ShapeError(
                f"{name} needs a batch axis and some elements, but has the shape {tuple(x.shape)}"
            )
    try:
        check, draft = _prepare(subject, choices)
        draft = trainable(check, draft, choices, placement.capability)
        check = replace(check, lowered=built(draft, _EXACT))
        check.run()
    except ModuleFailedError as error:
        raise subject.error(f"on the example, it raises {error}") from error.__cause__
    except UnsupportedError as error:
        raise subject.error("; ".join(dict.fromkeys(error.problems))) from None
    if asked := list(questions(check.trace, check.lowered.forgets, choices)):
        raise subject.error("; ".join(asked))
    wide = subject.dtype == torch.float64 or needs_float64(check.trace, check.lowered.values)
    dtype = placement.dtype or ("float64" if wide else "float32")
    model = check.lowered.model.to(placement.device, dtype=dtype, capability=placement.capability)
    name_outputs(model, [output.name for output in check.lowered.outputs])
    return Imported(model, check.lowered.notes)


def _prepare(subject: Subject, choices: Choices) -> tuple[Check, Draft]:
    first = first_trace(subject)
    any_length = takes_sequences(subject, first)
    if found := retrace(subject, first):
        try:
            return _lower(subject, *found, any_length, choices)
        except UnsupportedError:
            # A module written for one row at a time may run on several, and mix them up.
            shape = subject.example[0].shape
            single = shape[found[1].axes[0]] == 1
            if (single or shape[1:2] == (1,)) and not found[0].problems:
                with suppress(UnsupportedError):
                    check, draft = _lower(subject, first, None, any_length, choices)
                    if single or check.lowered.batch_axis is None:  # as for [tokens, 1, features]
                        return check, draft
            raise
    return _lower(subject, first, None, any_length, choices)


def _lower(
    subject: Subject, trace: Trace, batch: Batch | None, any_length: bool, choices: Choices
) -> tuple[Check, Draft]:
    try:
        draft = drafted(translate(trace, batch, any_length), choices)
        lowered = built(draft, _EXACT)
    except UnsupportedError as error:
        raise UnsupportedError([*trace.problems, *error.problems]) from None
    uncarried = lowered.used.difference(name for name, _ in lowered.state)
    problems = [*trace.problems, *(kept_problem(kept.name) for kept in trace.kept if kept.name in uncarried)]
    if problems:
        raise UnsupportedError(problems)
    return Check(subject, trace, batch, lowered, any_length), draft
