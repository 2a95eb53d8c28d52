"""The formats that the core reads: our own, and RLtools' tar files and headers."""

import base64
import dataclasses
import json

from .._bridge import control, core, request
from .._model import adopt_model
from .source import Imported, Placement, Source


def read(source: Source, placement: Placement) -> Imported:
    return _load(placement, **source.location())


def read_bytes(data: bytes, name: str, placement: Placement) -> Imported:
    return _load(placement, bytes=base64.b64encode(data).decode(), label=name)


def _load(placement: Placement, **location: str) -> Imported:
    loaded = json.loads(control(core.Load, request(**location, **dataclasses.asdict(placement))))
    return Imported(adopt_model(loaded["handle"]), loaded["notes"] or ())
