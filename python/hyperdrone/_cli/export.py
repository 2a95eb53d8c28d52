"""`hyperdrone export`."""

import argparse
import re
from dataclasses import asdict

from .._errors import Error
from .._formats.esp32 import export_esp32
from .._verify import TARGET_CORES
from .command import Outcome, UsageError, declare_model, load_model
from .inputs import read_inputs

SUMMARY = "write a model as a C library"
DESCRIPTION = """\
Write a model as C99 that needs no heap and no library but libm, and report its flash
and RAM. DIR becomes an ESP-IDF component and an Arduino and PlatformIO library. An
earlier export of that name is replaced, but an edited sketch or manifest is kept,
and an edited source is an error. Any other file is left alone."""
EXAMPLES = """\
examples:
  hyperdrone export policy.safetensors components/policy --target esp32s3
  hyperdrone export policy.safetensors firmware --vehicle crazyflie
  hyperdrone export policy.safetensors firmware --target esp32c3 --precision int16"""

# The library's error messages name keyword arguments, which must become flags here.
_KEYWORDS = re.compile(r"(?<= )(?:(allow_oversize|sources_only|weights_in_ram)\b|(calibration|tolerance)=)")


def declare(parser: argparse.ArgumentParser) -> None:
    targets = [*TARGET_CORES, "generic"]
    add = parser.add_argument
    declare_model(parser)
    add("folder", metavar="DIR", help="the folder to write")
    add("--name", default="policy", help="the prefix of the files and of every C name (default: policy)")
    add(
        "--target",
        default="esp32",
        choices=targets,
        metavar="CHIP",
        help=f"{', '.join(targets)} (default: esp32, or cortex-m4f for the Crazyflie)",
    )
    add(
        "--vehicle",
        choices=("generic", "crazyflie"),
        help="for a flight policy: add code from drone state to motor commands; crazyflie adds a controller",
    )
    add(
        "--precision",
        default="float32",
        choices=("float32", "int16"),
        help="int16 suits chips without an FPU (default: float32)",
    )
    add(
        "--calibration",
        metavar="ARRAYS",
        help="for int16, typical inputs: a .npy file, or a .npz file whose keys name the input signals "
        "(default: the input ranges that the model implies, or else a magnitude of 1)",
    )
    add(
        "--tolerance",
        type=float,
        metavar="ERROR",
        help="for int16, the error allowed, relative to each output's magnitude (default: 0.005)",
    )
    add("--weights-in-ram", action="store_true", help="copy the weights from flash to RAM at start-up")
    add("--allow-oversize", action="store_true", help="export the model even if it does not fit the chip")
    add("--sources-only", action="store_true", help="write only src/, without manifests and example")


def _as_flag(keyword: re.Match[str]) -> str:
    return "--" + (keyword[1] or keyword[2]).replace("_", "-")


def execute(arguments: argparse.Namespace) -> Outcome:
    for option in ("calibration", "tolerance"):
        if arguments.precision != "int16" and getattr(arguments, option) is not None:
            raise UsageError(f"--{option} is for --precision int16; see `hyperdrone export --help`")
    model = load_model(arguments)
    calibration = None if arguments.calibration is None else read_inputs(arguments.calibration, model)
    try:
        report = export_esp32(
            model,
            arguments.folder,
            name=arguments.name,
            target=arguments.target,
            precision=arguments.precision,
            calibration=calibration,
            tolerance=arguments.tolerance,
            vehicle=arguments.vehicle,
            weights_in_ram=arguments.weights_in_ram,
            allow_oversize=arguments.allow_oversize,
            sources_only=arguments.sources_only,
            quiet=True,
        )
    except Error as error:
        raise type(error)(_KEYWORDS.sub(_as_flag, str(error))) from None
    text = f"{report}\nWrote {', '.join(report.files)} in {arguments.folder}"
    return Outcome(text, {"folder": arguments.folder, **asdict(report)})
