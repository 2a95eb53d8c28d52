"""Counts the instructions of one workload, and refuses to count code that is wrong."""

import tempfile
from pathlib import Path

import numpy as np

import hyperdrone as hd
from hyperdrone._verify import run_export

from .workloads import ASSEMBLY, BASELINE, INT16, Workload

CHIPS = {"xtensa": "esp32", "rv32imc": "esp32c3", "rv32imafc": "esp32p4", "cortex-m4f": "cortex-m4f"}
_STEPS, _CALIBRATION_STEPS = 8, 256


def instructions(workload: Workload, core: str, variant: str, optimize: str) -> int:
    """Return the mean over several steps, as software floats and branches depend on the data."""
    model = hd.Model(workload.layers, workload.input_shape, seed=0)
    rows = np.random.default_rng(0).uniform(-1, 1, (_STEPS + _CALIBRATION_STEPS, 1, *workload.input_shape))
    x, calibration = np.split(rows.astype(np.float32), [_STEPS])
    with tempfile.TemporaryDirectory() as folder:
        if variant == BASELINE:
            Path(folder, "weights.h").write_text(_weights(model))
            baseline = Path(__file__).with_name("baseline")
            result = run_export(baseline, x, core=core, optimize=optimize, flags=["-I", folder])
        else:
            precision, typical = ("int16", calibration) if variant == INT16 else ("float32", None)
            hd.export_esp32(
                model, folder, target=CHIPS[core], precision=precision, calibration=typical, quiet=True
            )
            defines = [] if variant == ASSEMBLY else ["POLICY_NO_ASSEMBLY"]
            result = run_export(folder, x, core=core, optimize=optimize, defines=defines)
    error = np.abs(result.outputs - model(x).reshape(_STEPS, -1)).max()
    if result.self_test or not error <= (5e-3 if variant == INT16 else 1e-6):
        raise RuntimeError(
            f"{workload.title}, {variant}, {core}: self-test {result.self_test}, error {error}"
        )
    assert result.instructions is not None
    return round(float(result.instructions.mean()))


def _weights(model: hd.Model) -> str:
    lines = []
    for path, values in model.parameters.items():
        layer, name = path.split(".")
        numbers = ", ".join(f"{float(value).hex()}f" for value in values.flat)
        lines.append(f"static const float {name}_{layer}[] = {{{numbers}}};\n")
    return "".join(lines)
