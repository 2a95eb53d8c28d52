"""`hyperdrone fly`."""

import argparse
import os
from typing import Any

from .._pictures import check_picture
from ..flight import Report, evaluate
from .command import Outcome, UsageError, check_writable, declare_airframe, declare_model, load_model

SUMMARY = "fly a policy, or its exported C, in simulation"
DESCRIPTION = """\
Fly a policy with RAPTOR's interface through the flight test. Report survival, error
and motor activity, and the delay and the mass at which it fails. The exit code is 1
if it fails the test. POLICY may also be a folder that `hyperdrone export` wrote,
whose C is then compiled and run, so give only folders that you trust."""
EXAMPLES = """\
examples:
  hyperdrone fly policy.safetensors drone.toml
  hyperdrone fly firmware crazyflie --plot flights.png"""

_LOAD_OPTIONS = (
    *("vec_normalize", "fast_tanh", "outputs", "time_major", "not_state", "input_shape", "matmul"),
    *("activation", "output_activation", "config", "action_bounds"),
)


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    declare_model(parser, "POLICY")
    declare_airframe(parser)
    add("--flights", type=int, metavar="N", help="the number of flights in each test case")
    add("--plot", metavar="FILE", help="draw the flights, as .png, .svg or .pdf")
    add("--compiled", action="store_true", help="export the model as float32 C, and fly that")
    add("--name", help="the export's name, if the folder holds several")


def execute(arguments: argparse.Namespace) -> Outcome:
    if arguments.plot is not None:
        check_picture(arguments.plot)
        check_writable(arguments.plot)
    is_folder = os.path.isdir(arguments.file)
    for option in _LOAD_OPTIONS if is_folder else ():
        if getattr(arguments, option):
            raise UsageError(f"--{option.replace('_', '-')} is for a model's file, not for an export")
    report = evaluate(
        arguments.file if is_folder else load_model(arguments),
        arguments.airframe,
        seed=arguments.seed,
        flights=arguments.flights,
        path=arguments.path,
        compiled=arguments.compiled,
        name=arguments.name,
    )
    text = str(report).rstrip()
    if arguments.plot is not None:
        report.plot(arguments.plot)
        text += f"\nWrote {arguments.plot}"
    fields = {"compiled": is_folder or arguments.compiled, "plot": arguments.plot}
    return Outcome(text, fields | report_fields(report), report.passed)


def report_fields(report: Report) -> dict[str, Any]:
    """Return the report's fields, without the positions and the targets."""
    cases = [{k: v for k, v in vars(c).items() if k not in ("positions", "targets")} for c in report.cases]
    return {key: value for key, value in vars(report).items() if key[0] != "_"} | {"cases": cases}
