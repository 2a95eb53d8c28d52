"""`hyperdrone train`."""

import argparse
import itertools
import os
import shlex
import sys

from .._model.model import Model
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
  hyperdrone train drone.toml tuned.safetensors --from policy.safetensors"""

_OTHER_FORMATS = (".onnx", ".tar", ".h5", ".hdf5", ".zip", ".toml", ".csv")


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    declare_airframe(parser)
    add("out", metavar="OUT", help="the .safetensors file to write")
    add("--from", dest="policy", metavar="POLICY", help="go on from this policy")
    add("--iterations", type=int, metavar="N", help="the steps of the optimizer")
    add("--drones", type=int, metavar="N", help="how many fly in each iteration")
    add("--window", type=int, metavar="N", help="how many steps they fly")
    add("--lr", type=float, metavar="RATE", help="the highest learning rate")
    add("--cost", action="append", type=_weight, metavar="KEY=WEIGHT", help="change a cost's weight")
    add("--task", action="append", type=_weight, metavar="KEY=WEIGHT", help="change a task's weight")
    add("--range", action="append", type=_range, metavar="KEY=LEAST,MOST", help="change a range")
    add("--quiet", action="store_true", help="show no progress")


def execute(arguments: argparse.Namespace) -> Outcome:
    out = arguments.out
    if os.path.splitext(out)[1].lower() in _OTHER_FORMATS:
        raise UsageError(f"{out!r} would be a .safetensors file; `hyperdrone convert` writes other formats")
    for source in filter(None, (arguments.airframe, arguments.path)):
        if os.path.exists(source) and os.path.exists(out) and os.path.samefile(source, out):
            raise UsageError(f"{out!r} is a file being read; choose another name")
    check_writable(out)
    trainer = Trainer(
        arguments.airframe,
        seed=arguments.seed,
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
    try:
        policy, report = finish(trainer, progress=not (arguments.quiet or "json" in arguments))
        if report.passed:
            policy.save(out)
        else:
            out = _set_aside(policy, out, "failed")
    except KeyboardInterrupt:
        out = _set_aside(trainer.policy, out, "interrupted")
        print(f"hyperdrone: interrupted. The policy so far is untested. {_go_on(out)}", file=sys.stderr)
        raise
    ending = f"Wrote {out}"
    if not report.passed:
        ending = f"Did not write {arguments.out}: {verdict(report)}.\n{_go_on(out)}"
    return Outcome(f"{str(report).rstrip()}\n{ending}", {"file": out} | report_fields(report), report.passed)


def _set_aside(policy: Model, out: str, reason: str) -> str:
    """Save under a name that no file has yet, and return it."""
    folder, name = os.path.split(out)
    stem = name.removesuffix(".safetensors")[:50]  # so that the longer name still fits
    labels = itertools.chain([reason], (f"{reason}-{number}" for number in itertools.count(2)))
    files = (os.path.join(folder, f"{stem}.{label}.safetensors") for label in labels)
    file = next(file for file in files if not os.path.lexists(file))
    policy.save(file)
    return file


def _go_on(file: str) -> str:
    return f"Saved it as {file}; to go on, repeat the command with --from {shlex.quote(file)}"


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
