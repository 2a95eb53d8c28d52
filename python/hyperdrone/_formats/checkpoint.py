"""The formats that the core reads: our own, and RLtools' tar files and headers."""

import dataclasses
import json

from .._bridge import core, create, request
from .._bridge.lending import Lent
from .._model.model import adopt_model
from .source import Imported, Placement, Source


def read(source: Source, placement: Placement, rounded: bool, fast_tanh: bool | None) -> Imported:
    matmul = {"matmul": "bfloat16"} if rounded else {}
    return _load(placement, fast_tanh=fast_tanh, **matmul, **source.location())


def read_bytes(data: bytes, name: str, placement: Placement, fast_tanh: bool | None) -> Imported:
    return _load(placement, fast_tanh=fast_tanh, bytes=Lent(data), label=name)


def _load(placement: Placement, **fields: object) -> Imported:
    handle, notes = create(core.Load, request(**fields, **dataclasses.asdict(placement)))
    return Imported(adopt_model(handle), json.loads(notes) or ())
