"""Exporting models as C."""

import json
import warnings
from dataclasses import InitVar, dataclass

import numpy as np

from .. import _arrays
from .._arrays.operands import on_host
from .._bridge import Path, control, core, encode_path, request
from .._bridge.buffers import Buffer
from .._checks import flag, real
from .._errors import ArgumentError
from .._model.model import Inputs, Model, model_handle


@dataclass(frozen=True, kw_only=True)
class LayerReport:
    """One layer's part of an `ExportReport`."""

    path: str
    kind: str
    output_shape: tuple[int, ...]
    weight_bytes: int
    ram_bytes: int
    """Its recurrent state and the scratch in use while it runs. Layers share scratch."""
    multiply_adds: int


@dataclass(frozen=True, kw_only=True)
class ExportReport:
    """What `export_esp32` wrote, and what it costs, without code and stack. `str` gives a table."""

    name: str
    target: str
    precision: str
    vehicle: str | None = None
    files: tuple[str, ...]
    """Those written, relative to the folder."""
    kept: tuple[str, ...] = ()
    """An edited sketch or manifest, and the backup of an earlier source that had no checksum."""
    layers: tuple[LayerReport, ...]
    weight_bytes: int
    """The constants that a step reads."""
    state_bytes: int
    """The size of the state struct, which holds all scratch too."""
    flash_bytes: int
    """The weights and the self-test's answers."""
    ram_bytes: int
    """One state, a vehicle's variables, and the weights if they were asked into RAM."""
    flash_limit: int
    ram_limit: int
    """The most that the target allows, or the Crazyflie's firmware leaves; 0 for the generic target."""
    fits: bool
    conditions: tuple[str, ...] = ()
    """What a model that fits still needs in order to link and flash, such as a larger app partition."""
    multiply_adds: int
    """For one step."""
    max_error: float | None
    """For int16, the largest error that the export measured, relative to each output's size."""
    tolerance: float | None = None
    """For int16, the largest `max_error` that it would have accepted."""
    warnings: tuple[str, ...]
    """What to know before using the export. Each is also raised as a Python warning."""
    _table: InitVar[str] = ""

    def __post_init__(self, _table: str) -> None:
        object.__setattr__(self, "_text", _table)

    def __str__(self) -> str:
        return str(vars(self)["_text"] or repr(self))


def export_esp32(
    model: Model,
    folder: Path,
    *,
    name: str = "policy",
    target: str = "esp32",
    precision: str = "float32",
    calibration: Inputs | None = None,
    tolerance: float | None = None,
    vehicle: str | None = None,
    weights_in_ram: bool = False,
    allow_oversize: bool = False,
    sources_only: bool = False,
    quiet: bool = False,
) -> ExportReport:
    """Write the model, in evaluation mode, as C99 that needs no heap and no library but libm.

    `folder` becomes an ESP-IDF component and an Arduino and PlatformIO library. Its `src/<name>.h`
    declares `<name>_reset`, `<name>_step`, `<name>_peek` and `<name>_self_test`. An earlier export there
    is replaced, but an edited sketch or manifest is kept, and an edited source is an error. Any other
    file is left alone.

    Args:
        name: the prefix of the files and of every C name.
        target: esp32, esp32s2, esp32s3, esp32c3, esp32c6, esp32p4, cortex-m4f, cortex-m7 or generic.
        precision: "float32", or "int16" for chips without an FPU. The interface stays float.
        calibration: for int16, typical inputs, shaped as for `evaluate`. A recurrent model also takes
            one sequence, [time, *input_shape]. Give it if the inputs lie far from 0 or differ much in
            size, and neither a leading Standardize or ScaleShift nor the signals' ranges say so.
        tolerance: for int16, the largest error allowed, relative to each output's size; 5e-3 by default.
            The export measures it on inputs from 0.1 to 10 times the usual size, and refuses beyond it.
        vehicle: for a flight policy. "generic" adds `<name>_fly` in `src/<name>_flight.h`, which turns a
            state and a target into motor commands. "crazyflie" also adds a controller for that
            firmware; it writes only `src`, and cortex-m4f replaces the default target.
        weights_in_ram: copy the weights to RAM at start-up, instead of reading them from flash.
        allow_oversize: export a model that does not fit the target.
        sources_only: write only `src`, without the manifests and the example sketch.
        quiet: do not print the report.
    """
    handle, names = model_handle(model), {"name": name, "target": target, "precision": precision}
    if vehicle is not None:
        names["vehicle"] = vehicle
    for option, value in names.items():
        if not isinstance(value, str) or not value:
            raise ArgumentError(f"{option}: expected a name, got {value!r}")
    quiet = flag("quiet", quiet)
    settings = request(
        path=encode_path(folder),
        calibration=None if calibration is None else encode_inputs(model, calibration),
        tolerance=0 if tolerance is None else real("tolerance", tolerance, positive=True),
        weights_in_ram=flag("weights_in_ram", weights_in_ram),
        allow_oversize=flag("allow_oversize", allow_oversize),
        sources_only=flag("sources_only", sources_only),
        **names,
    )
    result = json.loads(control(core.Export, handle, settings))
    fields = result["report"] | {"vehicle": vehicle}
    layers = tuple(
        LayerReport(**row | {"output_shape": tuple(row["output_shape"])}) for row in fields["layers"]
    )
    lists = ("files", "kept", "conditions", "warnings")
    tuples = {key: tuple(fields[key]) for key in lists} | {"layers": layers}
    report = ExportReport(**fields | tuples, _table=result["text"])
    for warning in report.warnings:
        warnings.warn(warning, stacklevel=2)
    if not quiet:
        print(report)
    return report


def encode_inputs(model: Model, inputs: Inputs) -> list[dict[str, object]]:
    encoded: list[dict[str, object]] = []
    for (name, value), shape in zip(model._split(inputs, "calibration"), model.input_shapes, strict=True):
        x = on_host(name, value)
        if model.recurrent and x.ndim == len(shape) + 1:
            x = x[:, None]
        values = _arrays.readable(name, x, np.dtype(np.float32))
        encoded.append({"shape": x.shape, "values": Buffer(values)})
    return encoded
