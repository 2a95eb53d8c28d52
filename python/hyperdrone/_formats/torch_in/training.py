"""Finds a module's trainable parameters, and checks that the model trains the same ones."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._arrays import Array
from ..._errors import Error
from ..lowering import Draft, Marks, UntrainableError, as_trained, built, drafted, frozen, gradients
from ..source import Choices, Placement
from .batch import resized
from .check import Check
from .shadow import Shadow
from .subject import ModuleFailedError, Subject
from .trace import record
from .translate import translate

_MOMENTUM = 0.1
# Relative to a parameter's gradient, and to the largest gradient. A GPU may round the module's to 10 bits.
_TOLERANCE, _FLOOR = 2e-2, 1e-4


class _UndoOnly(Shadow):  # type: ignore[no-untyped-call]
    """Only keeps what is needed to undo a run."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.run(op, args, kwargs or {}, twice=False)


def trainable(check: Check, draft: Draft, choices: Choices, capability: str) -> Draft:
    subject, marks = check.subject, Marks()
    parameters = {name: p for name, p in subject.module.named_parameters() if p.requires_grad}
    feeds, theirs = _autograd(check, parameters)
    tensors = {name: p for name, p in parameters.items() if not theirs or name in theirs}
    tensors |= _statistics(subject)
    values = [(tensor, marks.add(name, tuple(tensor.shape))) for name, tensor in tensors.items()]
    try:
        result, positions = as_trained(draft, _marked(check, values, choices), marks, complete=True)
        _require_usual_layers(subject, {name for each in positions.values() for name in marks.owners(each)})
        if theirs and subject.dtype.itemsize >= 4:
            flat = [theirs.get(name, np.zeros(tensor.numel())) for name, tensor in tensors.items()]
            _compare(result, feeds, np.concatenate(flat), positions, marks)
    except UntrainableError as error:
        if error.found is not None and (lost := [name for name in theirs if name not in error.found]):
            names = ", ".join(map(repr, lost[:5]))
            return frozen(draft, UntrainableError(f"no layer trains {names} in the form it uses"), capability)
        return frozen(draft, error, capability)
    return result


def _marked(check: Check, values: list[tuple[Tensor, Array]], choices: Choices) -> Draft:
    subject, batch = check.subject, check.batch
    inputs = [resized(x, batch.axes[i], batch.size) if batch else x for i, x in enumerate(subject.example)]
    try:
        return drafted(translate(record(subject, inputs, values), batch, check.any_length), choices)
    except (Error, ModuleFailedError):
        raise UntrainableError("its translation is valid only for these exact parameters") from None


def _batch_norms(subject: Subject) -> Iterator[tuple[str, Any]]:
    for path, part in subject.module.named_modules():
        if all(
            isinstance(getattr(part, name, None), Tensor) for name in ("running_mean", "num_batches_tracked")
        ):
            yield f"{path}." if path else "", part


def _statistics(subject: Subject) -> dict[str, Tensor]:
    """Return the running statistics that training moves.

    A module is often in evaluation mode only for its import. That freezes no batch norm whose weight trains.
    """
    found: dict[str, Tensor] = {}
    for prefix, part in _batch_norms(subject):
        fixed = isinstance(weight := getattr(part, "weight", None), Tensor) and not weight.requires_grad
        if getattr(part, "training", False) or not (getattr(subject.module, "training", False) or fixed):
            found |= {prefix + name: getattr(part, name) for name in ("running_mean", "running_var")}
    return found


def _require_usual_layers(subject: Subject, trained: set[str]) -> None:
    """Refuse the settings that a comparison of gradients would miss."""
    for prefix, part in _batch_norms(subject):
        if f"{prefix}running_mean" in trained and getattr(part, "momentum", _MOMENTUM) != _MOMENTUM:
            raise UntrainableError(f"{prefix}momentum is {part.momentum}, and a model's always {_MOMENTUM}")
    for path, part in subject.module.named_modules():
        name = f"{path}.weight".lstrip(".")
        if name in trained and getattr(part, "padding_idx", None) is not None:
            raise UntrainableError(f"padding_idx keeps one row of {name!r} from training")


def _autograd(check: Check, parameters: dict[str, Tensor]) -> tuple[dict[str, Array], dict[str, Array]]:
    """Return inputs, and the gradients of Σ(y²/2 + y) for the parameters that it reaches.

    There are none for a discrete action, or for a method that runs without gradients.
    """
    subject, lowered, shadow = check.subject, check.lowered, _UndoOnly()
    probe = list(
        check.probe(np.random.default_rng(0), 0.5 if lowered.has_domain else 1.0, 1, lowered.has_domain)
    )
    with subject.episode(shadow, gradients=True):
        placed = dict(zip(subject.names, subject.place(probe), strict=True))
        for name in placed.keys() & dict(lowered.state):
            placed[name].zero_()
        feeds = {name: placed[name].cpu().double().numpy().copy() for name in lowered.inputs}
        try:
            results = subject.call_by_path(shadow, list(placed.values()))
            if not (ys := [results[value] for value in lowered.values if results[value].requires_grad]):
                return feeds, {}
            dy = [y.detach() + 1 for y in ys]
            found = torch.autograd.grad(ys, list(parameters.values()), dy, allow_unused=True)
        except (ModuleFailedError, RuntimeError, ValueError, KeyError, AttributeError):
            return feeds, {}
    pairs = zip(parameters, found, strict=True)
    return feeds, {name: g.to_dense().cpu().double().numpy().ravel() for name, g in pairs if g is not None}


def _compare(
    draft: Draft, feeds: dict[str, Array], theirs: Array, positions: dict[str, Array], marks: Marks
) -> None:
    """A trace shows neither detach nor a backward pass of the module's own."""
    lowered = built(draft, Placement("float64", "cpu", "gradient"))
    try:
        ours = gradients(lowered, feeds)
    except Error:  # Such as an overflow, which says nothing about the translation.
        return
    floor = _FLOOR * max(np.abs(theirs).max(), _FLOOR)
    for name, each in positions.items():
        wanted = theirs[each]
        if np.linalg.norm(ours[name] - wanted) > _TOLERANCE * np.linalg.norm(wanted) + floor * each.size**0.5:
            owner = marks.owners(each)[0]
            raise UntrainableError(f"the gradient of {owner!r} is changed, as by detach or a custom backward")
