"""Counts the instructions of one workload, and refuses to count code that is wrong."""

import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import hyperdrone as hd
from hyperdrone._verify import Export, run_export

from . import peer
from .workloads import BASELINE, INT16, PEER, PLAIN_C, Workload

CHIPS = {"xtensa": "esp32", "rv32imc": "esp32c3", "rv32imafc": "esp32p4", "cortex-m4f": "cortex-m4f"}
_STEPS = 8


@cache
def instructions(workload: Workload, core: str, variant: str, optimize: str) -> int:
    """Return the mean over several steps, as software floats and branches depend on the data."""
    model = workload.model()
    x = np.random.default_rng(0).uniform(-1, 1, (_STEPS, 1, *workload.input_shape)).astype(np.float32)
    expected = model.to(dtype="float64")(x).reshape(_STEPS, -1)

    def foreign(header: Path) -> Export:
        return Export(header=header, input_size=x[0].size, output_size=expected[0].size)

    def count(export: Export | Path, **options: Any) -> int:
        result = run_export(export, x, core=core, optimize=optimize, **options)
        error = np.abs(result.outputs - expected).max()
        if result.self_test or not error <= (5e-3 if variant == INT16 else 1e-6):
            raise RuntimeError(
                f"{workload.name}, {variant}, {core}: self-test {result.self_test}, error {error}"
            )
        if result.instructions is None:
            raise RuntimeError(f"{workload.name}, {variant}, {core}: the harness cannot count this code")
        return round(float(result.instructions.mean()))

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if variant == BASELINE:
            (folder / "weights.h").write_text(_weights(model))
            return count(foreign(Path(__file__).parent / "baseline/src/baseline.h"), flags=["-I", name])
        if variant == PEER:
            forms = [foreign(form / "src/peer.h") for form in peer.write(workload, folder)]
            return min(count(form, defines=d) for form in forms for d in peer.INLINING)
        precision = "int16" if variant == INT16 else "float32"
        hd.export_esp32(model, folder, target=CHIPS[core], precision=precision, quiet=True)
        return count(folder, defines=["POLICY_NO_ASSEMBLY"] if variant == PLAIN_C else [])


def _weights(model: hd.Model) -> str:
    lines = []
    for path, values in model.parameters.items():
        layer, name = path.split(".")
        numbers = ", ".join(f"{float(value).hex()}f" for value in values.flat)
        lines.append(f"static const float {name}_{layer}[] = {{{numbers}}};\n")
    return "".join(lines)
