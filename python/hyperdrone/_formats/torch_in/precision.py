"""Detects a module that preprocesses its observations in float64, although its weights are narrower."""

from contextlib import suppress

import torch

from .calls import Trace, values_in
from .subject import ModuleFailedError, Subject
from .trace import record

_WEIGHTED = {"linear", "addmm", "matmul", "mm", "conv1d", "conv2d", "gru", "lstm", "gru_cell", "lstm_cell"}
_CANCELLING = {"add", "sub", "rsub", "batch_norm", "layer_norm", *_WEIGHTED}


def first_trace(subject: Subject) -> Trace:
    """Trace a float64 example as it is if the module takes it, and otherwise in the module's dtype."""
    if subject.dtype != torch.float64 and any(x.dtype == torch.float64 for x in subject.example):
        subject.takes_float64 = True
        with suppress(ModuleFailedError):
            return record(subject, subject.example)
        subject.takes_float64 = False
    return record(subject, subject.example)


def needs_float64(trace: Trace, outputs: list[str]) -> bool:
    """Whether observations are shifted in float64, which keeps digits of those that lie far from zero."""
    observed = set(trace.inputs.values())
    for call in trace.leading_to(outputs):
        if observed.isdisjoint(values_in(call.arguments)):
            continue
        if call.op in _CANCELLING and call.outputs[0].dtype == torch.float64:
            return True
        if call.op not in _WEIGHTED:
            observed.update(call.outputs)
    return False
