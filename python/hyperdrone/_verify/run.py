"""Running built firmware, and reading what the driver wrote."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._errors import Error, ShapeError
from .build import Firmware, build
from .folder import Export, find_export

TIMEOUT = 120.0


class RunError(Error, RuntimeError):
    """The firmware crashed or hung."""


@dataclass(frozen=True, kw_only=True)
class Result:
    self_test: int
    codes: NDArray[np.int32]
    """[steps]"""
    outputs: NDArray[np.float32]
    """[steps, output size]. NaN where a step wrote nothing."""
    instructions: NDArray[np.int64] | None
    """[steps], where the core has a counter and the firmware is countable. It wraps beyond 1.3e9 a step.

    On Xtensa they include the harness's own libm and division, not those of a board's toolchain.
    """
    stack_bytes: int | None
    """The most stack used by the self-test or any step, including libm, if the core has a counter."""
    state_bytes: int


def run(firmware: Firmware, inputs: ArrayLike, *, timeout: float = TIMEOUT) -> Result:
    """Run the self-test, then one episode on inputs [steps, ...]."""
    export, core, workspace = firmware.export, firmware.core, firmware.program.parent
    x = np.ascontiguousarray(inputs, "<f4")
    if x.size != len(x) * export.input_size:
        raise ShapeError(f"inputs: expected [steps, {export.input_size}], got {list(x.shape)}")
    x.tofile(workspace / "inputs.bin")
    results = workspace / "results.bin"
    results.write_bytes(b"")
    try:
        done = subprocess.run(
            core.emulator or [str(firmware.program)],
            cwd=workspace,
            # Nothing is allocated, and the leak check fails where ptrace is forbidden.
            env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        raise RunError(f"the firmware did not finish on {core.name} within {timeout:g} s") from None

    # The layouts of driver.c.
    call = [("code", "<i4"), ("ticks", "<u4"), ("stack", "<u4")]
    head = np.dtype([("state_bytes", "<u4"), ("idle_ticks", "<u4"), *call])
    step = np.dtype([*call, ("output", "<f4", (export.output_size,))])
    data = results.read_bytes()
    if done.returncode or len(data) != head.itemsize + len(x) * step.itemsize:
        output = (done.stdout + done.stderr).decode(errors="replace").strip()[:4000]
        raise RunError(f"the firmware stopped on {core.name} with status {done.returncode}\n{output}".strip())
    first, steps = np.frombuffer(data, head, 1)[0], np.frombuffer(data[head.itemsize :], step)

    instructions = stack_bytes = None
    if rate := core.ticks_per_instruction:
        instructions = np.rint(steps["ticks"] / rate).astype(np.int64) - round(first["idle_ticks"] / rate)
        stack_bytes = int(steps["stack"].max(initial=first["stack"]))
    return Result(
        self_test=int(first["code"]),
        codes=steps["code"].copy(),
        outputs=steps["output"].copy(),
        instructions=instructions if firmware.countable else None,
        stack_bytes=stack_bytes,
        state_bytes=int(first["state_bytes"]),
    )


def run_export(
    export: Export | str | os.PathLike[str], inputs: ArrayLike, *, timeout: float = TIMEOUT, **options: Any
) -> Result:
    """`build` with those options in a temporary folder, then `run`.

    `export` is a folder with a manifest. C from elsewhere has none, so describe it with an `Export`.
    """
    found = export if isinstance(export, Export) else find_export(export)
    with tempfile.TemporaryDirectory(prefix="hyperdrone-") as workspace:
        return run(build(found, Path(workspace), **options), inputs, timeout=timeout)
