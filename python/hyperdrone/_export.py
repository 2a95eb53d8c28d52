"""Exporting models as C."""

import json
from dataclasses import dataclass

from ._bridge import Path, control, core, encode_path, request
from ._errors import ArgumentError
from ._model import Model
from ._operations import model_handle


@dataclass(frozen=True, kw_only=True)
class ExportReport:
    """What `export_esp32` wrote, and what it costs."""

    name: str
    target: str
    precision: str
    files: tuple[str, ...]
    """Relative to the folder."""
    weight_bytes: int
    """Constant data, which stays in flash."""
    state_bytes: int
    """The size of the state struct, which holds all scratch too."""
    multiply_adds: int
    """For one step."""


def export_esp32(
    model: Model, directory: Path, *, name: str = "policy", target: str = "esp32", precision: str = "float32"
) -> ExportReport:
    """Write the model, in evaluation mode, as C99 that needs no heap and no library but libm.

    `directory/src/<name>.h` declares `<name>_reset`, `<name>_step` and `<name>_self_test`.
    An earlier export there is replaced; any other file is left alone.

    Args:
        name: the prefix of the files and of every C name.
        target: esp32, esp32s2, esp32s3, esp32c3, esp32c6, esp32p4, cortex-m4f or generic.
        precision: "float32".
    """
    options = {"name": name, "target": target, "precision": precision}
    for option, value in options.items():
        if not isinstance(value, str) or not value:
            raise ArgumentError(f"{option}: expected a name, got {value!r}")
    settings = request(path=encode_path(directory), **options)
    report = json.loads(control(core.Export, model_handle(model), settings))
    return ExportReport(**report | {"files": tuple(report["files"])})
