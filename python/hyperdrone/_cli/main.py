"""Parses the arguments, runs a command and turns whatever happens into output and an exit code."""

import argparse
import io
import json
import os
import sys
import warnings
from collections.abc import Sequence

from .. import __version__
from .._errors import Error
from . import convert, doctor, export, fly, identify, inspect, train, verify
from .command import Parser

SUCCESS, CHECK_FAILED, USER_ERROR = 0, 1, 2
# What a shell reports for SIGINT and SIGPIPE.
INTERRUPTED, PIPE_CLOSED = 130, 141

_COMMANDS = {
    "identify": identify,
    "train": train,
    "fly": fly,
    "inspect": inspect,
    "export": export,
    "verify": verify,
    "convert": convert,
    "doctor": doctor,
}

_EPILOG = """\
examples:
  hyperdrone identify log00 --base crazyflie --mass 0.027 --out drone.toml
  hyperdrone train crazyflie policy.safetensors
  hyperdrone fly policy.safetensors crazyflie
  hyperdrone inspect policy.safetensors
  hyperdrone export policy.safetensors firmware --target esp32s3
  hyperdrone verify policy.safetensors firmware --on qemu

exit codes: 0 success, 1 a check failed, 2 wrong usage or unusable input"""


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Names and units may hold characters that the terminal lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code = _run(list(sys.argv[1:] if argv is None else argv))
        print(end="", flush=True)
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:
        # Otherwise the interpreter would try to flush again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return PIPE_CLOSED
        print(f"hyperdrone: error: cannot write the output: {error.strerror}", file=sys.stderr)
        return USER_ERROR
    return code


def _kind(error: Exception) -> str:
    """Return the name of the error's nearest public class, which scripts may match on."""
    if not isinstance(error, Error):
        return "FileError" if isinstance(error, OSError) else "DeviceError"
    return next(cls.__name__ for cls in type(error).__mro__ if cls.__module__ == "hyperdrone")


def _run(argv: list[str]) -> int:
    outcome, problem = None, {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            arguments = _parser().parse_args(argv)
            outcome = _COMMANDS[arguments.command].execute(arguments)
        except SystemExit:  # after --help or --version
            return SUCCESS
        except (Error, OSError, MemoryError) as error:
            problem = {"kind": _kind(error), "message": str(error) or "out of memory"}
    notes = list(dict.fromkeys(str(warning.message) for warning in caught))

    if "--json" in argv:
        fields = {"ok": outcome.ok, **outcome.fields} if outcome else {"ok": False, "error": problem}
        print(json.dumps(fields | {"warnings": notes}, indent=2, allow_nan=False))
    else:
        for note in notes:
            print(f"hyperdrone: warning: {note}", file=sys.stderr)
        if outcome:
            print(outcome.text)
        else:
            print(f"hyperdrone: error: {problem['message']}", file=sys.stderr)
    return USER_ERROR if outcome is None else SUCCESS if outcome.ok else CHECK_FAILED


def _parser() -> argparse.ArgumentParser:
    description = "Train or inspect a control policy, export it as C, and check that C before it flies."
    parser = Parser(prog="hyperdrone", description=description, epilog=_EPILOG)
    parser.add_argument("--version", action="version", version=f"hyperdrone {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, title="commands")
    for name, command in _COMMANDS.items():
        command.declare(
            commands.add_parser(
                name, help=command.SUMMARY, description=command.DESCRIPTION, epilog=command.EXAMPLES
            )
        )
    return parser
