"""Compares an imported model with its module, both in float64, on the example and on other inputs."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..lowering import POSITIVE_SCALES, Lowered, compare, evaluated, is_singular, noise
from .batch import resized
from .calls import Batch, Trace
from .shadow import Shadow
from .subject import ModuleFailedError, Subject

# Relative to the largest output. Rounding in float64 is far below this, and gelu for gelu_tanh far above.
_TOLERANCE = 1e-7
# For the module's own result, which a GPU may round to 10 bits. It detects a float64 run that has diverged.
_OWN_TOLERANCE = 0.05
_STEPS = 4
# name: (standard deviation, batch size)
_PROBES = {"small": (0.03, 1), "moderate": (1.0, 2), "large": (20.0, 3), "huge": (1e3, 1)}


@dataclass(frozen=True)
class Check:
    subject: Subject
    trace: Trace
    batch: Batch | None
    lowered: Lowered
    any_length: bool

    def run(self) -> None:
        random = np.random.default_rng(0)
        self._episode("the example", [self.subject.example], rounded_too=True)
        positive = {name: (scale, 2) for name, scale in POSITIVE_SCALES.items() if self.lowered.has_domain}
        for name, (scale, rows) in (_PROBES | positive).items():
            # A second call shows what a trace cannot, such as a memory outside torch.
            count = _STEPS if self._carried else 2 if name == "small" or self.trace.settles else 1
            # A module may reject what it was never meant for, such as an index out of range.
            with suppress(ModuleFailedError):
                calls = [list(self.probe(random, scale, rows, name in positive)) for _ in range(count)]
                self._episode(f"{name} inputs", calls, ties=scale > 1)

    @property
    def _carried(self) -> bool:
        return bool(self.lowered.state) and all(after for _, after in self.lowered.state)

    def probe(self, random: np.random.Generator, scale: float, rows: int, positive: bool) -> Iterator[Tensor]:
        classes, time = self.lowered.classes, self.lowered.time_axis
        for i, x in enumerate(self.subject.example):
            x = resized(x, self.batch.axes[i], rows) if self.batch else x
            timed = (
                time is not None and self.lowered.recurrent and self.subject.names[i] in self.lowered.inputs
            )
            if time is not None and timed and (x.shape[time] > 1 or self.any_length):
                x = resized(x, time, x.shape[time] + rows - 1)  # The model takes sequences of any length.
            if not x.is_floating_point():
                high = classes or (2 if x.dtype == torch.bool else min(torch.iinfo(x.dtype).max + 1, 256))
                yield torch.from_numpy(random.integers(high, size=x.shape)).to(x.dtype)
            elif classes:
                yield torch.from_numpy(random.integers(classes, size=x.shape)).double()
            else:
                yield torch.from_numpy(scale * noise(random, x.shape, positive))

    def _episode(
        self, what: str, calls: list[list[Tensor]], *, rounded_too: bool = False, ties: bool = False
    ) -> None:
        subject, lowered, shadow = self.subject, self.lowered, Shadow()
        feeds, wanted = [], []
        results: dict[str, Tensor] = {}
        with subject.episode(shadow):
            for inputs in calls:
                placed = dict(zip(subject.names, subject.place(inputs), strict=True))
                for before, after in lowered.state:
                    if before in placed:
                        carry = results and self._carried
                        placed[before] = (
                            results[after].reshape_as(placed[before]) if carry else placed[before].zero_()
                        )
                feeds.append({name: shadow.exact(placed[name]).numpy().copy() for name in lowered.inputs})
                results = subject.call_by_path(shadow, list(placed.values()))
                own = [results[value] for value in lowered.values if isinstance(results.get(value), Tensor)]
                if len(own) < len(lowered.outputs):
                    raise subject.error(f"on {what}, it returns different outputs than when it was traced")
                wanted.append([shadow.exact(y).numpy().copy() for y in own])
                rounded = [y.cpu().double().numpy().copy() for y in own]
        parts = [slice(None)] if self._carried else [slice(i, i + 1) for i in range(len(calls))]
        actual = [evaluated(lowered, feeds[part]) for part in parts]
        causes = [
            compare(lowered, y, wanted[part], _TOLERANCE, ties) for y, part in zip(actual, parts, strict=True)
        ]
        if rounded_too and subject.dtype.itemsize >= 4:
            causes.append(compare(lowered, actual[-1], [rounded], _OWN_TOLERANCE, ties=True))
        cause = next(filter(None, causes), None)
        # An example of ones may be a point at which no two evaluations agree. The probes still count.
        if cause and not (rounded_too and is_singular(lowered, feeds[0])):
            raise subject.error(f"on {what} {cause}; {self._hint()}")

    def _hint(self) -> str:
        if kept := " and ".join(kept.name for kept in self.trace.kept):
            return f"the model's state starts at zero, so reset {kept} first"
        return (
            "the module may depend on the size of the batch or sequence, earlier calls or code outside torch"
        )
