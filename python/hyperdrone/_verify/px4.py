"""Whether PX4's mc_raptor would accept a tar as its policy.

The network's architecture is compiled into PX4. It loads the weights from members with fixed names, ignores
the layer types and activations in the file, and starts if it reproduces the beginning of the file's example.
"""

import math
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._bridge import File
from .._formats.source import Source, opened, printable
from .._model.model import Model
from ..nn import GRU, Dense, Sequential
from .check import Check

_NETWORK = "22 inputs, Dense 16, GRU 16, Dense 4"
# Each layer's type and activation.
_LAYERS = {"0": ("dense", "RELU"), "1": ("gru", None), "2": ("dense", "IDENTITY")}
_SHAPES = {
    "0/weights": (16, 22),
    "0/biases": (16,),
    "1/weights_input": (48, 16),
    "1/biases_input": (48,),
    "1/weights_hidden": (48, 16),
    "1/biases_hidden": (48,),
    "1/initial_hidden_state": (16,),
    "2/weights": (4, 16),
    "2/biases": (4,),
}
# The part of the example that PX4 reads.
_EXAMPLE = {"example/input": (5, 2, 22), "example/output": (5, 2, 4)}
_TOLERANCE = 1e-5
# Size limits in bytes, from PX4's buffers and its 32-bit file offsets.
_ACTOR_META, _TENSOR_META, _FILE = 256, 99, 2**31 - 1
_BLOCK = 512


@dataclass(frozen=True)
class Findings:
    checks: list[Check]
    starts: bool = False
    """Whether PX4 would start. It may even if a check fails, and then runs a different policy."""
    error: float | None = None
    """The start check's mean error, if it could run and is finite."""


class _Archive:
    """A tar as RLtools reads it. tarfile would also follow links and long names, and take the last of two."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.places: dict[str, tuple[int, int]] = {}  # the offset and the size
        self.repeated: list[str] = []
        offset = 0
        while (header := source.read(_BLOCK, offset))[257:262] == b"ustar" and header[0]:
            name = header[:100].partition(b"\0")[0].decode(errors="replace")
            size = int(b"0" + re.split(rb"[^0-7]", header[124:136].lstrip(b" "))[0], 8)
            if name not in self.places:
                self.places[name] = offset + _BLOCK, size
            elif name.startswith("actor/") and name.endswith("/data"):
                self.repeated.append(name)
            offset += _BLOCK + size + -size % _BLOCK
        self.cut_short = offset > source.size or any(header)

    def size(self, name: str) -> int:
        return self.places.get(name, (0, 0))[1]

    def read(self, name: str, most: int) -> bytes:
        offset, size = self.places.get(name, (0, 0))
        return self._source.read(min(size, most), offset)

    def attributes(self, group: str) -> dict[str, str]:
        lines = self.read(f"{group}/meta", 1 << 16).decode(errors="replace").split("\n")
        # The first line with a key counts.
        pairs = (line.split(":", 1) for line in reversed(lines) if ":" in line)
        return {key: printable(value[1:].rstrip()) for key, value in pairs}

    def shape(self, tensor: str) -> tuple[int, ...]:
        values = (self.attributes(tensor).get(f"dim_{axis}", "").strip() for axis in range(9))
        return tuple(int(value) for value in values if re.fullmatch("[0-9]{1,18}", value))

    def floats(self, tensor: str, shape: tuple[int, ...]) -> NDArray[np.float32] | None:
        """Return the first values, if there are enough."""
        size = 4 * math.prod(shape)
        data = self.read(f"{tensor}/data", size)
        return np.frombuffer(data, np.float32).reshape(shape) if len(data) == size else None


def examine(file: File) -> Findings:
    with opened(file) as source:
        if source.size > _FILE:
            return Findings([Check("archive", False, "PX4 cannot read a file of 2 GiB or more")])
        archive = _Archive(source)
        if problem := _no_checkpoint(archive):
            return Findings([Check("archive", False, problem)])

        unloadable, unnamed = list(_parameter_problems(archive)), list(_name_problems(archive))
        name = archive.attributes("actor").get("checkpoint_name")
        checks = [
            *_checks("layers", _layer_problems(archive), _NETWORK),
            *_checks("activations", _activation_problems(archive), "it states none that differs from PX4's"),
            *_checks("dtype", _dtype_problems(archive), "float32"),
            *_checks(
                "parameters", [*unloadable, *_value_problems(archive)], "all are there, in PX4's shapes"
            ),
            *_checks("name", unnamed, f'"{name}"'),
            *_checks("example", _example_problems(archive), "at least 5 steps of 2 rows"),
        ]
        error = None if unloadable else _start_error(archive)
        if error is None:
            if archive.cut_short:
                checks.insert(0, Check("archive", False, "it is cut short or damaged; copy it again"))
            return Findings(checks)
    checks.append(_start_check(error, explained=not all(check.passed for check in checks)))
    return Findings(checks, error < _TOLERANCE and not unnamed, error if math.isfinite(error) else None)


def _checks(name: str, problems: Iterable[str], otherwise: str) -> list[Check]:
    return [Check(name, False, problem) for problem in problems] or [Check(name, True, otherwise)]


def _tensor(parameter: str) -> str:
    return f"actor/layers/{parameter}/parameters"


def _no_checkpoint(archive: _Archive) -> str | None:
    if not archive.places:
        return "it is not an uncompressed ustar archive; `hyperdrone convert FILE policy.tar` writes one"
    if any(name.startswith("actor/") for name in archive.places):
        return None
    for name in archive.places:
        if "/actor/" in name:
            folder = printable(name.partition("/actor/")[0])
            return f'its names start with "{folder}/", and PX4 looks for "actor/"; pack it without that'
    return 'it has no members under "actor/", so it is not an RLtools checkpoint'


def _layer_problems(archive: _Archive) -> Iterator[str]:
    if (kind := archive.attributes("actor").get("type", "sequential")) != "sequential":
        yield f"the actor's type is {kind}, and PX4 has a sequence of {_NETWORK}"
        return
    numbers = {name.split("/")[2] for name in archive.places if re.match("actor/layers/[0-9]+/", name)}
    if numbers != set(_LAYERS):
        yield f"the number of layers is {len(numbers)}, and PX4 has 3: {_NETWORK}"
    for number, (wanted, _) in _LAYERS.items():
        if (kind := archive.attributes(f"actor/layers/{number}").get("type", wanted)) != wanted:
            yield f"layer {number} is {kind}, where PX4 has {wanted}"


def _activation_problems(archive: _Archive) -> Iterator[str]:
    for number, (_, wanted) in _LAYERS.items():
        attributes = archive.attributes(f"actor/layers/{number}")
        if wanted and (found := attributes.get("activation_function", wanted)) != wanted:
            yield f"layer {number} has {found}, where PX4 computes {wanted}"
        if attributes.get("fast_tanh") == "true":
            yield f"layer {number} has the fast tanh, where PX4 computes the ordinary one"


def _dtype_problems(archive: _Archive) -> Iterator[str]:
    found = {
        archive.attributes(tensor).get("dtype", "float32") for tensor in (*map(_tensor, _SHAPES), *_EXAMPLE)
    }
    for dtype in sorted(found - {"float32"}):
        yield f'it holds {dtype}, and PX4 reads float32; export model.to(dtype="float32")'


def _parameter_problems(archive: _Archive) -> Iterator[str]:
    """What makes RLtools' loader give up."""
    missing, sizes = [], []
    for name, shape in _SHAPES.items():
        tensor = _tensor(name)
        meta, data, size = f"{tensor}/meta", f"{tensor}/data", 4 * math.prod(shape)
        if meta not in archive.places or data not in archive.places:
            missing.append(name)
        elif archive.size(meta) > _TENSOR_META:
            yield f"{meta} has {archive.size(meta)} bytes, and PX4 has room for {_TENSOR_META}"
        elif not archive.attributes(tensor).get("type", "").startswith("tensor"):
            yield f'{meta} lacks "type: tensor"'
        elif archive.shape(tensor)[: len(shape)] != shape:
            yield f"{name} has the shape {list(archive.shape(tensor))}, where PX4 has {list(shape)}"
        elif archive.size(data) != size:
            sizes.append(f"{name} has {archive.size(data)} bytes, not {size}")
        elif archive.floats(tensor, shape) is None:
            yield f"the file ends within {name}"
    if sizes:
        yield sizes[0] + (f", and {len(sizes) - 1} more have wrong sizes" if sizes[1:] else "")
    if missing:
        yield f"actor/layers lacks parameters/meta or parameters/data of {', '.join(missing)}"


def _value_problems(archive: _Archive) -> Iterator[str]:
    if archive.repeated:
        yield f"{printable(archive.repeated[0])} is there twice, and PX4 reads the older one; pack it again"
    for name, shape in _SHAPES.items():
        tensor = _tensor(name)
        values = archive.floats(tensor, shape)
        # Data of another size is not these values, and has already been reported.
        if (
            values is not None
            and archive.size(f"{tensor}/data") == values.nbytes
            and not np.isfinite(values).all()
        ):
            yield f"{name} holds NaN or infinity"


def _name_problems(archive: _Archive) -> Iterator[str]:
    if (size := archive.size("actor/meta")) > _ACTOR_META:
        yield f"actor/meta has {size} bytes, and PX4 has room for {_ACTOR_META}; `hyperdrone convert` cuts it"
    elif "checkpoint_name" not in archive.attributes("actor"):
        yield "actor/meta has no checkpoint_name; `hyperdrone convert` adds one"


def _example_problems(archive: _Archive) -> Iterator[str]:
    for tensor, wanted in _EXAMPLE.items():
        shape = archive.shape(tensor)
        if f"{tensor}/data" not in archive.places:
            newer = f", and PX4 does not read {tensor}s/0" if f"{tensor}s/0/data" in archive.places else ""
            yield f"{tensor}/data is missing{newer}; `hyperdrone convert` adds it"
        elif shape and (shape[1:] != wanted[1:] or shape[0] < wanted[0]):
            yield f"{tensor} has the shape {list(shape)}, and PX4 reads [5 or more, 2, {wanted[2]}]"
        elif archive.floats(tensor, wanted) is None:
            yield f"{tensor}/data ends before the 5 steps that PX4 reads"


def _start_error(archive: _Archive) -> float | None:
    """Repeat PX4's start check in float32, if the file has enough of an example."""
    x, y = (archive.floats(tensor, shape) for tensor, shape in _EXAMPLE.items())
    if x is None or y is None:
        return None
    parameters = {
        name.replace("/", "."): np.asarray(archive.floats(_tensor(name), shape))
        for name, shape in _SHAPES.items()
    }
    if not all(np.isfinite(values).all() for values in (x, y, *parameters.values())):
        return math.nan
    model = Model(Sequential(Dense(16, "relu"), GRU(16), Dense(4)), 22, capability="forward")
    model.load_state_dict(parameters)
    with np.errstate(all="ignore"):
        return float(np.abs(model.evaluate(x) - y).mean())


def _start_check(error: float, explained: bool) -> Check:
    detail = f"the mean error on the example is {error:.2g}, and must be below {_TOLERANCE:g}"
    if not (error < _TOLERANCE or explained):
        detail += (
            ". The file may be damaged, its GRU may need the fast tanh, or its weights may be so large that "
            "float32 rounds by that much"
        )
    if _TOLERANCE / 2 < error < _TOLERANCE * 2:
        warnings.warn(
            "the start check's error is near its limit, and a flight controller rounds differently: "
            "see on the bench whether mc_raptor starts",
            stacklevel=2,
        )
    return Check("start check", error < _TOLERANCE, detail)
