"""`hyperdrone verify`."""

import argparse
import json
import math
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _bridge
from .._bridge.buffers import Buffer
from .._errors import NotFiniteError
from .._formats.esp32 import encode_inputs
from .._model.model import Model
from .._verify import (
    CORES,
    TARGET_CORES,
    TIMEOUT,
    BuildError,
    Check,
    Export,
    RunError,
    build,
    find_export,
    px4,
    run,
)
from .command import Outcome, Parser, UsageError, declare_model, load_model
from .inputs import generate_inputs, join_inputs, read_inputs, split_inputs

SUMMARY = "compile an export, run it and compare it with the model; or check a tar for PX4"
DESCRIPTION = """\
Compile the export in DIR, run its self-test and a sequence of steps, and compare the
outputs with those of FILE in float64. The exit code is 1 if anything disagrees.
This compiles and runs the folder's C, so use it only on folders that you trust.

With --px4, or a .tar file and no DIR, say instead whether PX4's mc_raptor would accept
FILE as its policy.tar. The exit code is 1 if not."""
EXAMPLES = """\
examples:
  hyperdrone verify policy.safetensors firmware              on this PC
  hyperdrone verify policy.safetensors firmware --on qemu    on the export's chip, emulated
  hyperdrone verify policy.safetensors firmware --on cortex-m4f --inputs flight.npy
  hyperdrone verify policy.tar --px4"""

_STEPS = 32
_FLOAT_TOLERANCE = 1e-5


class _Worst(NamedTuple):
    step: int
    output: int
    error: float
    size: float


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    declare_model(parser)
    parser.usage = "%(prog)s [options] FILE DIR\n       %(prog)s FILE --px4"
    # With nargs="?", older Pythons would refuse options between FILE and DIR.
    add("folder", metavar="DIR", help="a folder that `hyperdrone export` wrote").required = False
    add("--px4", action="store_true", help="say whether PX4 would accept FILE as its policy.tar")
    add("--name", help="the export's name, if the folder holds several")
    add(
        "--on",
        default="host",
        choices=["qemu", *CORES],
        metavar="CORE",
        help=f"qemu to emulate the export's chip, or one of {', '.join(CORES)} (default: host)",
    )
    add(
        "--inputs",
        metavar="ARRAYS",
        help="a .npy file [steps, ...] or [steps, episodes, ...], or a .npz file of such arrays, whose keys "
        "name the input signals (default: random inputs)",
    )
    add(
        "--steps",
        type=int,
        metavar="N",
        help=f"the number of steps to run (default: {_STEPS}, or all of --inputs)",
    )
    add(
        "--tolerance",
        type=float,
        metavar="ERROR",
        help="the error allowed, relative to each output's magnitude (for float32, at least 1) "
        f"(default: {_FLOAT_TOLERANCE:g} for float32, and for int16 the export's own)",
    )
    add(
        "--timeout",
        type=float,
        default=TIMEOUT,
        metavar="S",
        help="the time limit for each run (default: %(default)g s)",
    )


def execute(arguments: argparse.Namespace) -> Outcome:
    if arguments.px4 or (arguments.folder is None and arguments.file.lower().endswith(".tar")):
        return _for_px4(arguments)
    if arguments.folder is None:
        raise UsageError("give DIR, the folder of an export, or --px4; see `hyperdrone verify --help`")
    for option, least, most in (("steps", 1, 1e9), ("tolerance", 0, 1e30), ("timeout", 0.001, 1e6)):
        if (value := getattr(arguments, option)) is not None and not least <= value <= most:
            raise UsageError(f"--{option}: expected a number from {least:g} to {most:g}, got {value}")
    model = load_model(arguments)
    if model.matmul == "bfloat16":
        raise UsageError(
            f"{arguments.file} rounds its products to bfloat16 and the C does not; give --matmul float32"
        )
    export = find_export(arguments.folder, arguments.name)
    core = _core(arguments.on, export)
    CORES[core].require()

    figures = dict.fromkeys(("steps", "max_error", "allowed_error", "instructions", "stack_bytes"))
    checks = list(_checks(model, export, core, arguments, figures))
    ok = all(check.passed for check in checks)
    lines = [f"Export {export.name}: {export.precision} for {export.target}, run on {core}", *_table(checks)]
    if figures["stack_bytes"] is not None:
        count = (
            "The emulated core gives no instruction count that would hold for this export on its chip."
            if figures["instructions"] is None
            else f"At -O2, a step took at most {figures['instructions']:,} instructions, which is not a time "
            "on a board."
        )
        lines.append(f"{count} The stack reached {figures['stack_bytes']} bytes.")
    lines.append(f"The export {'matches' if ok else 'does NOT match'} {arguments.file}.")
    fields = {"name": export.name, "target": export.target, "precision": export.precision, "core": core}
    return Outcome("\n".join(lines), fields | figures | {"checks": [asdict(c) for c in checks]}, ok)


def _for_px4(arguments: argparse.Namespace) -> Outcome:
    plain = Parser()
    declare(plain)
    for option, default in vars(plain.parse_args(["FILE"])).items():
        if option not in ("file", "px4") and getattr(arguments, option) != default:
            name = "DIR" if option == "folder" else "--" + option.replace("_", "-")
            raise UsageError(f"{name} is for checking an export in a folder, not a tar for PX4")
    found, file = px4.examine(arguments.file), arguments.file
    ok = all(check.passed for check in found.checks)
    if ok:
        ending = f"PX4 would accept {file}. That says nothing of how it flies: see `hyperdrone fly`."
    elif found.starts:
        ending = f"Do NOT use {file}: PX4 may start, but not with the policy that the file describes."
    else:
        ending = f"PX4 would NOT accept {file}."
    fields = {"starts": found.starts, "start_error": found.error, "checks": [asdict(c) for c in found.checks]}
    return Outcome("\n".join([*_table(found.checks), ending]), fields, ok)


def _table(checks: list[Check]) -> list[str]:
    width = max(9, *(len(check.name) for check in checks))
    return [f"  {'ok' if c.passed else 'FAILED':<6}  {c.name:<{width}}  {c.detail}" for c in checks]


def _core(choice: str, export: Export) -> str:
    if choice != "qemu":
        return choice
    if export.target not in TARGET_CORES:
        raise UsageError(f"target {export.target} is not a chip: set --on to one of {', '.join(CORES)}")
    return TARGET_CORES[export.target]


def _checks(
    model: Model, export: Export, core: str, arguments: argparse.Namespace, figures: dict[str, Any]
) -> Iterator[Check]:
    """Yield checks until one fails in a way that prevents the rest. Fill in `figures` on the way."""
    sizes = sum(map(math.prod, model.input_shapes)), math.prod(model.output_shape)
    exported = export.input_size, export.output_size
    if sizes != exported:
        yield Check(
            "model", False, "the C maps {} floats to {}, the model {} to {}".format(*exported, *sizes)
        )
        return
    if len(model.input_shapes) != len(export.usual):
        yield Check(
            "model", False, f"the C has {len(export.usual)} input(s), the model {len(model.input_shapes)}"
        )
        return
    rows, exact = _inputs(model, export, arguments), model.to(dtype="float64")
    y = exact.evaluate(split_inputs(model, rows))
    outputs = y if isinstance(y, tuple) else (y,)
    expected = np.concatenate([each.reshape(*rows.shape[:2], -1) for each in outputs], axis=-1)
    if not np.isfinite(expected).all():
        raise NotFiniteError(f"{arguments.file}: the model's own output is not finite for these inputs")

    yield _same_model(model, export)
    with tempfile.TemporaryDirectory(prefix="hyperdrone-") as workspace:
        try:
            firmware = build(export, Path(workspace), core=core)
            results = [run(firmware, x, timeout=arguments.timeout) for x in rows.swapaxes(0, 1)]
        except (BuildError, RunError) as error:
            yield Check("build" if isinstance(error, BuildError) else "run", False, str(error))
            return

    yield Check("self-test", results[0].self_test == 0, f"returned {export.code_name(results[0].self_test)}")
    figures["steps"] = rows.shape[0] * rows.shape[1]
    if counts := [result.instructions for result in results if result.instructions is not None]:
        figures["instructions"] = int(np.max(counts))
    if depths := [result.stack_bytes for result in results if result.stack_bytes is not None]:
        figures["stack_bytes"] = max(depths)
    codes = np.stack([result.codes for result in results], axis=1)
    got = np.stack([result.outputs for result in results], axis=1)
    if codes.any():
        step, episode = np.argwhere(codes)[0]
        yield Check("outputs", False, f"step {step} returned {export.code_name(codes[step, episode])}")
        return
    if not np.isfinite(got).all():
        yield Check("outputs", False, "a step succeeded with an output that is not finite")
        return
    if export.precision == "int16":
        step, output, worst, size = _worst_int16(exact, export, rows, got, arguments.inputs is None)
    else:
        step, output, worst, size = _worst_float(got, expected)
    tolerance = (export.tolerance or _FLOAT_TOLERANCE) if arguments.tolerance is None else arguments.tolerance
    figures["max_error"], figures["allowed_error"] = worst, tolerance * size
    detail = (
        f"the worst error in {figures['steps']} steps is {worst:.2g} (step {step}, output {output}); "
        f"{tolerance * size:.2g} is allowed"
    )
    yield Check("outputs", worst <= tolerance * size, detail)


def _inputs(model: Model, export: Export, arguments: argparse.Namespace) -> NDArray[np.float32]:
    """Return [steps, episodes, input size]."""
    if arguments.inputs is not None:
        return join_inputs(read_inputs(arguments.inputs, model), 2)[: arguments.steps]
    return generate_inputs(model, arguments.steps or _STEPS, export)[:, None]


def _same_model(model: Model, export: Export) -> Check:
    """Compare source IDs, since two models may differ only on inputs that were not tried."""
    ours = _bridge.control(_bridge.core.SourceID, model._handle)
    if ours == export.source_id:
        return Check("model", True, f"its source ID is {ours:#010x}u")
    cause = "it comes from other weights or layers"
    return Check(
        "model", False, f"the export's source ID is {export.source_id:#010x}u, not {ours:#010x}u: {cause}"
    )


def _worst_float(got: NDArray[np.float32], expected: NDArray[np.float64]) -> _Worst:
    # Scale each output separately, so that a large one cannot hide an error in a small one.
    errors, sizes = np.abs(got - expected), np.maximum(1, np.abs(expected).max(axis=(0, 1)))
    step, episode, output = np.unravel_index((errors / sizes).argmax(), errors.shape)
    return _Worst(int(step), int(output), float(errors[step, episode, output]), float(sizes[output]))


def _worst_int16(
    exact: Model, export: Export, rows: NDArray[np.float32], got: NDArray[np.float32], generated: bool
) -> _Worst:
    """Measure the error in the same way as the export did."""
    settings = _bridge.request(
        inputs=encode_inputs(exact, split_inputs(exact, rows)),
        outputs=Buffer(np.ascontiguousarray(got)),
        usual=export.usual,
        tolerance=export.tolerance,
        at_usual=generated,
    )
    worst = json.loads(_bridge.control(_bridge.core.CompareExport, exact._handle, settings))
    return _Worst(worst["row"] // rows.shape[1], worst["output"], worst["difference"], worst["size"])
