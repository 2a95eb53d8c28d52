"""Turns a policy, in any of its forms, into a function from all drones' observations to their actions."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

import numpy as np

from .._arrays import Array
from .._bridge import File, control, core
from .._bridge.imports import importing
from .._errors import ArgumentError, ShapeError
from .._formats.esp32 import export_esp32
from .._formats.interchange import load
from .._model.model import Model
from ._scenario import ACTIONS, OBSERVATIONS, RATE

Policy: TypeAlias = Model | File
Pilot: TypeAlias = Callable[[Array], Array]


def as_model(policy: Policy, capability: str) -> Model:
    """Return a model that has a flight policy's interface."""
    if not (isinstance(policy, Model | str | bytes | os.PathLike) or hasattr(policy, "read")):
        raise ArgumentError(f"policy: expected a Model or the path of one, got {policy!r:.80}")
    model = policy if isinstance(policy, Model) else load(policy, capability=capability)
    control(core.CheckFlightPolicy, model._handle)
    return model


@contextmanager
def pilot(policy: Policy, drones: int, compiled: bool = False, name: str | None = None) -> Iterator[Pilot]:
    if isinstance(policy, str | bytes | os.PathLike) and os.path.isdir(policy):
        with _exported(os.fsdecode(policy), name, drones) as step:
            yield step
        return
    if name is not None:
        raise ArgumentError("a name chooses among the exports in a folder, and the policy is not a folder")
    model = as_model(policy, "forward")
    if not compiled:
        yield _in_python(model, drones)
        return
    with importing():
        import tempfile
    with tempfile.TemporaryDirectory(prefix="hyperdrone-") as folder:
        export_esp32(model, folder, target="generic", sources_only=True, quiet=True)
        with _exported(folder, None, drones) as step:
            yield step


def _in_python(model: Model, drones: int) -> Pilot:
    state = model.initial_state(drones)

    def step(observations: Array) -> Array:
        actions = model.evaluate_step(observations, state)
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(actions, np.float32).reshape(drones, ACTIONS)

    return step


@contextmanager
def _exported(folder: str, name: str | None, drones: int) -> Iterator[Pilot]:
    with importing():
        from .._verify import find_export
        from .._verify.fleet import fleet

    export = find_export(folder, name)
    if (export.input_size, export.output_size) != (OBSERVATIONS, ACTIONS):
        raise ShapeError(
            f"a flight policy maps {OBSERVATIONS} observations to {ACTIONS} actions, and the export in "
            f"{folder} maps {export.input_size} to {export.output_size}"
        )
    if export.control_rate not in (None, RATE):
        raise ArgumentError(
            f"a flight policy runs at {RATE} Hz, and the export in {folder} is for {export.control_rate:g} Hz"
        )
    with fleet(export, drones) as step:
        yield step
