"""Describes what a model's inputs and outputs mean."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass
from typing import Any, NoReturn

import numpy as np

from .._checks import integer, real
from .._errors import ArgumentError


def _is_text(value: object) -> bool:
    return isinstance(value, str) and value.encode(errors="replace").decode() == value


class _Notes(dict[str, str]):
    """A read-only dict. A change to an ordinary one would never reach the model."""

    def _refuse(self, *args: object, **options: object) -> NoReturn:
        raise TypeError(
            "notes are read-only; write model.metadata = dataclasses.replace(model.metadata, notes={...})"
        )

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[object, ...]:
        # A stored pickle should name no private class.
        return dict, (dict(self),)


_NO_NOTES = _Notes()


@dataclass(frozen=True)
class Signal:
    """A named group of consecutive inputs or outputs, such as `Signal("position", 3, "m")`.

    Attributes:
        name: the name, which also appears in the exported C header.
        size: the number of elements.
        unit: the physical unit, such as "m/s".
        frame: the coordinate frame, such as "world, z up".
        range: the (low, high) to which the caller should clamp an input, or the range of an action. It is
            only documentation: the model does not clamp.
    """

    name: str
    size: int = 1
    unit: str = ""
    _: KW_ONLY
    frame: str = ""
    range: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        for text in (self.name, self.unit, self.frame):
            if not _is_text(text):
                raise ArgumentError(f"Signal: expected text for the name, unit and frame, got {text!r}")
        object.__setattr__(self, "size", integer("Signal: size", self.size))
        if self.range is not None:
            ends = self.range.tolist() if isinstance(self.range, np.ndarray) else self.range
            if not isinstance(ends, tuple | list) or len(ends) != 2:
                raise ArgumentError(f"Signal: range: expected (low, high), got {ends!r}")
            low, high = (real("Signal: range", end) for end in ends)
            if low >= high:
                raise ArgumentError(f"Signal: range: expected low to be below high, got {ends!r}")
            object.__setattr__(self, "range", (low, high))


@dataclass(frozen=True, kw_only=True)
class Metadata:
    """Describes a model's inputs, outputs and control rate.

    Assign it to `Model.metadata`. It is saved with the model and written into the exported C header, and it
    does not change what the model computes.

    Attributes:
        inputs: empty, or signals that cover all elements of one sample in order, through all inputs in turn.
        outputs: empty, or signals that cover all elements of the outputs in the same way.
        control_rate: the steps per second that the model was trained for.
        log_std: the log standard deviation of a PPO actor's exploration noise, as RLtools' files store it.
            There is one for each output, or for each output of one agent in a multi-agent policy.
        notes: free text under names of your choice, up to 1 MiB in all.
    """

    inputs: Sequence[Signal] = ()
    outputs: Sequence[Signal] = ()
    control_rate: float | None = None
    log_std: Sequence[float] = ()
    notes: Mapping[str, str] = _NO_NOTES

    def __post_init__(self) -> None:
        for name in ("inputs", "outputs"):
            signals = getattr(self, name)
            if not isinstance(signals, tuple | list) or not all(isinstance(s, Signal) for s in signals):
                raise ArgumentError(f"Metadata: {name}: expected a list of Signal, got {signals!r}")
            object.__setattr__(self, name, tuple(signals))
        if self.control_rate is not None:
            object.__setattr__(self, "control_rate", real("control_rate", self.control_rate, positive=True))
        values = self.log_std.tolist() if isinstance(self.log_std, np.ndarray) else self.log_std
        if not isinstance(values, tuple | list):
            raise ArgumentError(f"Metadata: log_std: expected a list of numbers, got {values!r}")
        object.__setattr__(self, "log_std", tuple(real("log_std", value) for value in values))
        notes = self.notes
        if not isinstance(notes, Mapping) or not all(map(_is_text, (*notes, *notes.values()))):
            raise ArgumentError(f"Metadata: notes: expected a dict from text to text, got {notes!r:.200}")
        object.__setattr__(self, "notes", _Notes(sorted(notes.items())))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(Metadata(**state)))  # A copy's notes arrive as a plain dict.


def metadata_to_json(metadata: Metadata) -> dict[str, Any]:
    """Return the fields. A signal has a frame or a range only if it is set."""
    fields = asdict(metadata)
    for signal in (*fields["inputs"], *fields["outputs"]):
        for name in ("frame", "range"):
            if not signal[name]:
                del signal[name]
    return fields


def metadata_from_json(fields: dict[str, Any]) -> Metadata:
    inputs, outputs = (
        [Signal(**signal) for signal in fields.get(name, ())] for name in ("inputs", "outputs")
    )
    return Metadata(
        inputs=inputs,
        outputs=outputs,
        control_rate=fields.get("control_rate"),
        log_std=fields.get("log_std", ()),
        notes=fields.get("notes", {}),
    )
