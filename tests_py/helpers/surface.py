"""Lists the public surface, one promise a line, so that a compatible change only adds lines.

`make surface` adds the new lines to api/. It never takes one away: see api/README.md.
"""

import argparse
import contextlib
import dataclasses
import inspect
import io
import json
import re
import sys
import tempfile
from pathlib import Path

from support import ROOT, normal, run, tool

import hyperdrone as hd
from hyperdrone import nn
from hyperdrone._cli import main
from hyperdrone._cli.main import CHECK_FAILED, INTERRUPTED, PIPE_CLOSED, SUCCESS, USER_ERROR, _parser

PROTOCOLS = {"__call__", "__getitem__", "__iter__", "__len__"}
# Users never construct these, so their constructors may change.
NOT_CONSTRUCTED = {hd.ExportReport, hd.LayerReport, hd.State, hd.optim.Optimizer, hd.selectors.Selector}
NOT_CONSTRUCTED |= {hd.flight.Case, hd.flight.Progress, hd.flight.Report}


def python():
    yield from _module(hd)
    yield f"hyperdrone.__version__ {type(hd.__version__).__name__}"


def _module(module):
    for name in module.__all__:
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.ismodule(value):
            yield from _module(value)
        elif inspect.isclass(value):
            yield from _class(path, value)
        else:
            yield from _function(path, value) if callable(value) else [path]


def _class(path, cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("hyperdrone")]
    yield f"{path} class"
    for base in cls.__mro__[1:]:
        if "._" not in base.__module__ and base not in (object, BaseException):
            yield f"{path} derives from {base.__name__}"
    if cls not in NOT_CONSTRUCTED and any("__init__" in vars(base) for base in ours):
        yield from _function(path, cls.__init__)
    fields = {field.name for field in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    for name in fields.union(*map(vars, ours)):
        if name.startswith("_") and name not in PROTOCOLS:
            continue
        if name not in fields and callable(getattr(cls, name)):
            yield from _function(f"{path}.{name}", getattr(cls, name))
            continue
        yield f"{path}.{name} attribute"
        if getattr(getattr(cls, name, None), "fset", None):
            yield f"{path}.{name} can be set"


def _function(path, function):
    """The required parameters share a line, since one more would break every caller."""
    required = []
    parameters = inspect.signature(function).parameters.values()
    for place, p in enumerate(p for p in parameters if p.name != "self" and not p.name.startswith("_")):
        p = p.replace(annotation=p.empty)
        if p.default is p.empty:
            required.append(p)
        else:
            yield f"{path} takes {p} " + (
                "by keyword" if p.kind is p.KEYWORD_ONLY else f"in place {place + 1}"
            )
    yield f"{path}{inspect.Signature(required)}"


def go():
    return run(tool("go"), "run", "./tools/surface", cwd=ROOT).splitlines()


def c():
    model = hd.Model(nn.Sequential(nn.GRU(3), nn.Dense(1)), (2,))
    model.metadata = hd.Metadata(
        inputs=[hd.Signal("rate", 2)], outputs=[hd.Signal("thrust")], control_rate=100
    )
    for precision, calibration in {"float32": None, "int16": normal(50, 4, 2)}.items():
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(None):
            report = hd.export_esp32(model, folder, precision=precision, calibration=calibration)
            header = Path(folder, "src", "policy.h").read_text()
        yield from (f"{precision}: file {name}" for name in report.files)
        yield from (f"{precision}: {line}" for line in _declarations(header))
    with tempfile.TemporaryDirectory() as folder:
        two = hd.Model(nn.Parallel(nn.Dense(1), nn.Dense(1), separate=True), (2,))
        hd.export_esp32(two, folder, quiet=True)
        lines = _declarations(Path(folder, "src", "policy.h").read_text())
        yield from (f"two outputs: {line}" for line in lines if "_OUTPUT_" in line)
    yield from _vehicles()


def _vehicles():
    model = hd.Model(nn.Dense(4), (22,))
    model.metadata = hd.Metadata(notes={"airframe": "base = 'crazyflie'"})
    with tempfile.TemporaryDirectory() as folder:
        for vehicle in ("generic", "crazyflie"):
            report = hd.export_esp32(model, folder, vehicle=vehicle, quiet=True)
            yield from (f"vehicle {vehicle}: file {name}" for name in report.files)
        header = Path(folder, "src", "policy_flight.h").read_text()
        controller = Path(folder, "src", "policy_controller.c").read_text()
    yield from (f"vehicle: {line}" for line in _declarations(header))
    for kind, name in re.findall(r"^\w+_ADD\((\w+), (\w+)", controller, re.M):
        yield f"vehicle crazyflie: {kind} policy.{name}"


def _declarations(header):
    code = re.sub(r"/\*.*?\*/", "", header, flags=re.S)
    for name, value in re.findall(r"^#define (\w+) +(.*\S)", code, re.M):
        # The other values follow the model.
        yield f"#define {name} {value}" if re.fullmatch(r"POLICY_(OK|ERROR_\w+)", name) else f"#define {name}"
    code = re.sub(r'^(#.*|extern "C" \{|\})$', "", code, flags=re.M)
    for declaration in re.sub(r"\{.*?\}", "{...}", code, flags=re.S).split(";")[:-1]:
        yield " ".join(declaration.split()) + ";"


def command_line():
    yield from _command(_parser())
    codes = {"success": SUCCESS, "a failed check": CHECK_FAILED, "misuse": USER_ERROR}
    for outcome, code in (codes | {"Ctrl-C": INTERRUPTED, "a closed pipe": PIPE_CLOSED}).items():
        yield f"hyperdrone exits with {code} on {outcome}"
    yield from _json_keys()
    # Only a test on a GPU would notice another name.
    blas = (ROOT / "rltools/cuda/internal/driver/blas.go").read_text()
    yield from (f"hyperdrone reads ${name}" for name in re.findall(r'Getenv\("(HYPERDRONE_\w+)"', blas))


def _json_keys():
    commands = ("inspect policy", "convert policy copy.safetensors", "export policy out", "verify policy out")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        hd.Model(nn.Dense(1), (2,)).save("policy")
        flights = ("train x500 pilot --iterations 1", "fly pilot.failed.safetensors x500 --flights 1")
        for command in (*commands, *flights, "doctor", "inspect absent"):
            with contextlib.redirect_stdout(io.StringIO()) as out:
                code = main([*command.split(), "--json"])
            subject = "on an error, hyperdrone" if code == USER_ERROR else f"hyperdrone {command.split()[0]}"
            yield from (f"{subject} --json gives {key}" for key in json.loads(out.getvalue()))


def _command(parser):
    required, optional = [], []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            required.append("COMMAND")
            for command in action.choices.values():
                yield from _command(command)
            continue
        for name in action.option_strings or [action.metavar or action.dest.upper()]:
            if action.required:
                required.append(name)
            elif not action.option_strings:
                optional.append(name)
            else:
                value = " VALUE" if action.option_strings and action.nargs != 0 else ""
                unset = action.nargs == 0 or action.default in (None, argparse.SUPPRESS)
                yield f"{parser.prog} [{name}{value}]" + ("" if unset else f" defaults to {action.default}")
            yield from (f"{parser.prog} {name} may be {choice}" for choice in action.choices or ())
    for count in range(len(optional) + 1):
        yield " ".join([parser.prog, *required, *optional[:count]])


SURFACES = {"python": python, "go": go, "c": c, "command-line": command_line}


def listing(name):
    return ROOT / "api" / f"{name}.txt"


def listed(name):
    return set(listing(name).read_text().splitlines()) if listing(name).exists() else set()


if __name__ == "__main__":
    broken = []
    for name, survey in SURFACES.items():
        promised, present = listed(name), set(survey())
        listing(name).write_text("".join(f"{line}\n" for line in sorted(promised | present)))
        broken += sorted(promised - present)
    if broken:
        sys.exit("Promised in api/, but gone or changed:\n" + "\n".join(broken))
