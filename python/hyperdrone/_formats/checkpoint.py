"""The formats that the core reads: our own, and RLtools' tar files and headers."""

import dataclasses
import json

from .._bridge import core, create, request
from .._model.model import adopt_model
from .source import Imported, Placement, Source


def read(source: Source, placement: Placement, rounded: bool, fast_tanh: bool | None) -> Imported:
    matmul = {"matmul": "bfloat16"} if rounded else {}
    settings = request(fast_tanh=fast_tanh, **matmul, **source.location(), **dataclasses.asdict(placement))
    handle, notes = create(core.Load, settings)
    return Imported(adopt_model(handle), json.loads(notes) or ())
