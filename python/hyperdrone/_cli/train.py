"""`hyperdrone train`."""

import argparse
import io
import itertools
import os
import shlex
import sys

from .._formats.interchange import export_rltools
from .._formats.sink import write_file
from .._model.model import Model
from .._verify import px4
from ..flight import Trainer
from ..flight._train import finish, verdict
from .command import Outcome, UsageError, check_writable, declare_airframe
from .fly import report_fields

SUMMARY = "train a policy that flies a quadrotor"
DESCRIPTION = """\
Train a policy for an airframe in simulation, put it through the flight test, and save
it as OUT. A policy that fails is saved as NAME.failed.safetensors instead, and the exit
code is 1. Ctrl-C saves the policy so far as NAME.interrupted.safetensors."""
EXAMPLES = """\
examples:
  hyperdrone train drone.toml policy.safetensors
  hyperdrone train crazyflie policy.safetensors --range delay=0,0.05 --cost action_change=2
  hyperdrone train drone.toml tuned.safetensors --from policy.safetensors
  hyperdrone train x500 policy.tar --px4"""

_OTHER_FORMATS = (".onnx", ".h5", ".hdf5", ".zip", ".toml", ".csv")


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    declare_airframe(parser)
    add("out", metavar="OUT", help="the .safetensors file to write, or with --px4 a .tar file")
    add("--px4", action="store_true", help="train the fixed network that PX4's mc_raptor module runs")
    add("--from", dest="policy", metavar="POLICY", help="continue training this policy")
    add("--iterations", type=int, metavar="N", help="the number of optimizer steps")
    add("--drones", type=int, metavar="N", help="the number of drones simulated in each iteration")
    add("--window", type=int, metavar="N", help="the time steps that they fly in each iteration")
    add("--lr", type=float, metavar="RATE", help="the peak learning rate")
    add(
        "--cost",
        action="append",
        type=_weight,
        metavar="KEY=WEIGHT",
        help="set the weight of a term of the cost",
    )
    add("--task", action="append", type=_weight, metavar="KEY=WEIGHT", help="set how often a task is trained")
    add(
        "--range",
        action="append",
        type=_range,
        metavar="KEY=LEAST,MOST",
        help="set the range of a randomised quantity",
    )
    add("--quiet", action="store_true", help="hide the progress bar")


def execute(arguments: argparse.Namespace) -> Outcome:
    out = arguments.out
    suffix = os.path.splitext(out)[1].lower()
    if suffix == ".tar" and not arguments.px4:
        raise UsageError(
            f"{out!r} would be a .safetensors file; give --px4 for a tar that PX4 loads, or write another "
            "tar with `hyperdrone convert`"
        )
    if suffix in _OTHER_FORMATS:
        raise UsageError(f"{out!r} would be a .safetensors file; `hyperdrone convert` writes other formats")
    for source in filter(None, (arguments.airframe, arguments.path)):
        if os.path.exists(source) and os.path.exists(out) and os.path.samefile(source, out):
            raise UsageError(f"{out!r} is a file being read; choose another name")
    check_writable(out)
    trainer = Trainer(
        arguments.airframe,
        seed=arguments.seed,
        px4=arguments.px4,
        policy=arguments.policy,
        costs=dict(arguments.cost or ()),
        ranges=dict(arguments.range or ()),
        tasks=dict(arguments.task or ()),
        path=arguments.path,
        iterations=arguments.iterations,
        drones=arguments.drones,
        window=arguments.window,
        lr=arguments.lr,
    )
    problem = ""
    try:
        policy, report = finish(trainer, progress=not (arguments.quiet or "json" in arguments))
        if not report.passed:
            problem = verdict(report)
        elif suffix == ".tar":
            problem = _save_for_px4(policy, out)
        else:
            policy.save(out)
        if problem:
            out = _save_under_new_name(policy, out, "failed")
    except KeyboardInterrupt:
        out = _save_under_new_name(trainer.policy, out, "interrupted")
        print(
            f"hyperdrone: interrupted. The policy so far is untested. {_how_to_continue(out)}",
            file=sys.stderr,
        )
        raise
    ending = (
        f"Did not write {arguments.out}: {problem}.\n{_how_to_continue(out)}" if problem else f"Wrote {out}"
    )
    fields = {"file": out, "problem": problem or None} | report_fields(report)
    return Outcome(f"{str(report).rstrip()}\n{ending}", fields, not problem)


def _save_for_px4(policy: Model, out: str) -> str:
    """Write the tar if PX4 would accept it, and otherwise say why not."""
    tar = io.BytesIO()
    export_rltools(policy.to(dtype="float32"), tar, format="tar")
    tar.seek(0)
    if reasons := [check.detail for check in px4.examine(tar).checks if not check.passed]:
        return f"PX4 would not accept it: {'; '.join(reasons)}"
    write_file(out, tar.getvalue())
    return ""


def _save_under_new_name(policy: Model, out: str, reason: str) -> str:
    """Save beside `out`, under a name that is not taken, and return that name."""
    folder, name = os.path.split(out)
    stem = name.removesuffix(".safetensors").removesuffix(".tar")[:50]  # so that the longer name still fits
    labels = itertools.chain([reason], (f"{reason}-{number}" for number in itertools.count(2)))
    files = (os.path.join(folder, f"{stem}.{label}.safetensors") for label in labels)
    file = next(file for file in files if not os.path.lexists(file))
    policy.save(file)
    return file


def _how_to_continue(file: str) -> str:
    return f"Saved it as {file}; to continue, repeat the command with --from {shlex.quote(file)}"


def _weight(text: str) -> tuple[str, float]:
    key, _, number = text.partition("=")
    try:
        return key.strip(), float(number)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected KEY=NUMBER, got {text!r}") from None


def _range(text: str) -> tuple[str, tuple[float, float]]:
    key, _, numbers = text.partition("=")
    try:
        least, most = map(float, numbers.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected KEY=LEAST,MOST, got {text!r}") from None
    return key.strip(), (least, most)
