"""What a model's numbers mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._checks import integer, real
from .._errors import ArgumentError


@dataclass(frozen=True)
class Signal:
    """A named run of `size` inputs or outputs, such as `Signal("position", 3, "m")`."""

    name: str
    size: int = 1
    unit: str = ""

    def __post_init__(self) -> None:
        for text in (self.name, self.unit):
            if not isinstance(text, str) or text.encode(errors="replace").decode() != text:
                raise ArgumentError(f"Signal: expected text for the name and the unit, got {text!r}")
        object.__setattr__(self, "size", integer("Signal: size", self.size))


@dataclass(frozen=True, kw_only=True)
class Metadata:
    """Names, units and the control rate. They change no result, and end up in the exported header.

    `inputs` and `outputs` are each empty or cover all the elements of one row, in order; several
    inputs count as concatenated.
    """

    inputs: Sequence[Signal] = ()
    outputs: Sequence[Signal] = ()
    control_rate: float | None = None
    """The steps per second that the model was trained for."""
    log_std: Sequence[float] = ()
    """How widely a PPO actor explores around each output, or each of one agent's. RLtools' files hold it."""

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


def metadata_from_json(fields: dict[str, Any]) -> Metadata:
    inputs, outputs = (
        [Signal(**signal) for signal in fields.get(name, ())] for name in ("inputs", "outputs")
    )
    return Metadata(
        inputs=inputs,
        outputs=outputs,
        control_rate=fields.get("control_rate"),
        log_std=fields.get("log_std", ()),
    )
