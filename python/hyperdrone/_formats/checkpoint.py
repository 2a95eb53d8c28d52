"""The formats that the core reads: our own, and RLtools' tar files and headers."""

import dataclasses
import json

from .._bridge import core, create, request
from .._lending import Lent
from .._model import adopt_model
from .source import Imported, Placement, Source


def read(source: Source, placement: Placement) -> Imported:
    return _load(placement, **source.location())


def read_bytes(data: bytes, name: str, placement: Placement) -> Imported:
    return _load(placement, bytes=Lent(data), label=name)


def _load(placement: Placement, **location: object) -> Imported:
    handle, notes = create(core.Load, request(**location, **dataclasses.asdict(placement)))
    return Imported(adopt_model(handle), json.loads(notes) or ())
