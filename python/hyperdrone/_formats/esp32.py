"""Exporting models as C."""

import json
import warnings
from dataclasses import dataclass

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
    """The memory and arithmetic that one layer of an export needs.

    Attributes:
        path: the layer's position in the model, which is the prefix of its parameters' names.
        kind: the type of the layer, such as "dense".
        output_shape: the shape of its output.
        weight_bytes: the size of its weights.
        ram_bytes: its recurrent state, plus the scratch memory in use while it runs, which layers share.
        multiply_adds: the multiply-adds in one step.
    """

    path: str
    kind: str
    output_shape: tuple[int, ...]
    weight_bytes: int
    ram_bytes: int
    multiply_adds: int


@dataclass(frozen=True, kw_only=True)
class ExportReport:
    """The files that `export_esp32` wrote, and the memory that the export needs.

    Sizes exclude machine code and the stack. Print the report to see a table.

    Attributes:
        name: the prefix of the files and of every C name.
        target: the chip.
        precision: the number format: "float32" or "int16".
        vehicle: the `vehicle` argument of the export.
        files: the files that were written, relative to the folder.
        kept: the files that were preserved: an edited sketch or manifest, or an old source's backup. A
            source is backed up if it has no checksum to show that it is unedited.
        layers: a report for each layer.
        weight_bytes: the size of the constants that a step reads.
        state_bytes: the size of the state struct, which includes all scratch memory.
        flash_bytes: the size of the weights and of the self-test's expected outputs.
        ram_bytes: the size of one state, any vehicle's variables and, with `weights_in_ram`, the weights.
        flash_limit: the flash available on the target or beside the Crazyflie's firmware; 0 for "generic".
        ram_limit: the RAM available, in the same sense.
        fits: whether the export is within both limits.
        conditions: what else is needed to link and flash the export, such as a larger app partition.
        multiply_adds: the multiply-adds in one step.
        max_error: for int16, the largest error that the export measured, relative to each output's size.
        tolerance: for int16, the largest `max_error` that it would have accepted.
        warnings: things to know before using the export. Each is also issued as a Python warning.
    """

    name: str
    target: str
    precision: str
    vehicle: str | None = None
    files: tuple[str, ...]
    kept: tuple[str, ...] = ()
    layers: tuple[LayerReport, ...]
    weight_bytes: int
    state_bytes: int
    flash_bytes: int
    ram_bytes: int
    flash_limit: int
    ram_limit: int
    fits: bool
    conditions: tuple[str, ...] = ()
    multiply_adds: int
    max_error: float | None
    tolerance: float | None = None
    warnings: tuple[str, ...]
    _table = ""  # Not a field, so it is left out of the signature and of `asdict`.

    def __str__(self) -> str:
        return self._table or repr(self)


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
    """Export a model, in evaluation mode, as C99 that needs no heap and no library except libm.

    The folder becomes an ESP-IDF component, an Arduino library and a PlatformIO library. Its header
    `src/<name>.h` declares `<name>_reset`, `<name>_step`, `<name>_peek` and `<name>_self_test`.

    An earlier export in the folder is replaced. If you have edited its sketch or a manifest, that file is
    kept. If you have edited its sources, the export is refused. Other files are left alone.

    Args:
        model: the model to export.
        folder: where to write.
        name: the prefix of the files and of every C name.
        target: the chip: esp32, esp32s2, esp32s3, esp32c3, esp32c6, esp32p4, cortex-m4f, cortex-m7 or
            generic.
        precision: "float32", or "int16" for chips without an FPU. Inputs and outputs are floats either way.
        calibration: for int16, typical inputs, shaped as for `Model.evaluate`. A recurrent model also
            accepts one sequence of shape `[time, *input_shape]`. It is needed if the inputs are far from 0 or
            differ much in magnitude, unless a leading `Standardize` or `ScaleShift` or the signals' ranges
            show that.
        tolerance: for int16, the largest error allowed, relative to each output's magnitude. The default is
            5e-3. The error is measured on inputs from 0.1 to 10 times their typical magnitude, and the
            export is refused if it is larger.
        vehicle: for a flight policy. "generic" adds `<name>_fly` in `src/<name>_flight.h`, which turns the
            drone's state and a target into motor commands. "crazyflie" also adds a controller for the
            Crazyflie's firmware, writes only `src`, and changes the default target to cortex-m4f.
        weights_in_ram: copy the weights to RAM at start-up, instead of reading them from flash.
        allow_oversize: export the model even if it does not fit the target.
        sources_only: write only `src`, without the manifests and the example sketch.
        quiet: do not print the report.

    Returns:
        A report of the files written and the memory needed.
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
    report = ExportReport(**fields | tuples)
    object.__setattr__(report, "_table", result["text"])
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
