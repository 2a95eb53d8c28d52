"""The part of a saved agent that Python writes: a JSON record and the best policy. Neither can run code."""

import dataclasses
import io
import json
import os
import re
import time
from collections.abc import Callable
from typing import Any

from .._bridge import Path, encode_path
from .._bridge.buffers import Buffer
from .._bridge.imports import importing
from .._checks import integer, real
from .._errors import ArgumentError
from .._formats import checkpoint
from .._formats.source import Placement, opened
from .._model.model import Model
from ._logs import Row
from ._settings import SCHEDULED, linear

_VERSION = 1
_RECORD, _BEST = "run.json", "best.safetensors"


@dataclasses.dataclass
class Run:
    name: str
    """Also the name of the run's log folder."""
    history: list[Row] = dataclasses.field(default_factory=list)
    schedules: dict[str, Callable[[int], float] | None] = dataclasses.field(default_factory=dict)
    """None stands for a function that could not be saved."""
    finished: int = 0
    """The steps at the end of the last whole iteration."""
    seconds: float = 0
    best: Model | None = None
    recipe: dict[str, str] | None = None

    def members(self) -> dict[str, Buffer]:
        schedules = {
            name: dataclasses.astuple(schedule) if type(schedule) is linear else None
            for name, schedule in self.schedules.items()
        }
        record = {name: value for name, value in vars(self).items() if name != "best"}
        members = {
            _RECORD: Buffer(json.dumps(record | {"version": _VERSION, "schedules": schedules}).encode())
        }
        if self.best is not None:
            self.best.save(file := io.BytesIO())
            members[_BEST] = Buffer(file.getvalue())
        return members


def new_run(algorithm: str) -> Run:
    return Run(f"{algorithm}-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}")


@dataclasses.dataclass(frozen=True)
class Saved:
    name: str
    algorithm: str
    envs: int
    ranks: int
    rank: int
    run: Run | None
    """None if Go wrote the file."""


def read(path: Path) -> Saved:
    encode_path(path)
    with importing():
        import zipfile

        from .._formats.agent import HEADER, member

    with opened(path) as source:
        if source.format() != "zip" or (header := member(source, HEADER)) is None:
            raise source.error(
                "it is not a saved agent; hd.load reads models, and Stable-Baselines3's policies"
            )
        try:
            # A damaged name could hide an optional member, and no checksum covers it. Opening a member
            # compares the two copies of its name.
            archive = zipfile.ZipFile(source.stream)
            for info in archive.infolist():
                archive.open(info).close()
        except Exception as error:  # zipfile raises many kinds on damaged input.
            raise source.error(f"it is damaged: {error!s:.200}") from None
        record, best = (member(source, f"extras/{name}") for name in (_RECORD, _BEST))
        try:
            agent = json.loads(header.read())
            options = agent["options"]
            saved = Saved(
                source.name,
                str(agent["algorithm"]),
                integer("envs", agent["spec"]["envs"], 1, 2**31 - 1),
                max(integer("ranks", options.get("ranks", 1)), 1),
                integer("rank", options.get("rank", 0)),
                None if record is None else _parse(json.loads(record.read())),
            )
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            cause = error if isinstance(error, ArgumentError) else f"{error!r:.200}"
            raise source.error(f"it is damaged or from a later release: {cause}") from None
        if saved.run is not None and best is not None:
            saved.run.best = checkpoint.read(best, Placement(None, "cpu", "gradient"), False, None).model
    return saved


def _parse(record: Any) -> Run:
    integer("version", record["version"], _VERSION, _VERSION)
    if not re.fullmatch(r"[a-z0-9-]{1,64}", record["name"]):  # It becomes part of a path.
        raise ArgumentError(f"the run's name is {record['name']!r:.80}")
    for row in record["history"]:
        for name in ("steps", "updates", "seconds", *row):
            if not re.fullmatch(r"[a-z0-9_]+", name):
                raise ArgumentError(f"the history has the column {name!r:.80}")
            real(name, row[name])
    if not record["schedules"].keys() <= set(SCHEDULED):
        raise ArgumentError(f"the schedules are {record['schedules']!r:.80}")
    return Run(
        record["name"],
        [dict(row) for row in record["history"]],
        {name: None if data is None else linear(*data) for name, data in record["schedules"].items()},
        integer("finished", record["finished"], 0),
        real("seconds", record["seconds"]),
        recipe=record["recipe"] and {key: str(value) for key, value in record["recipe"].items()},
    )
