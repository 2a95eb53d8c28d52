"""What all commands share."""

import argparse
from dataclasses import dataclass
from typing import Any, NoReturn

from .._errors import ArgumentError
from .._formats.interchange import load
from .._model.model import Model


def declare_model(parser: argparse.ArgumentParser, metavar: str = "FILE") -> None:
    parser.add_argument(
        "file", metavar=metavar, help="a model: hyperdrone's, RLtools', ONNX or a Stable-Baselines3 zip"
    )
    statistics = parser.add_mutually_exclusive_group()
    statistics.add_argument(
        "--vec-normalize", metavar="PKL", help="the observation statistics of a Stable-Baselines3 policy"
    )
    statistics.add_argument(
        "--no-vec-normalize",
        dest="vec_normalize",
        action="store_const",
        const=False,
        help="state that it was trained without VecNormalize",
    )
    parser.add_argument(
        "--fast-tanh",
        action=argparse.BooleanOptionalAction,
        help="whether the GRUs of an RLtools file use the fast tanh, if the file does not show it",
    )
    parser.add_argument(
        "--outputs",
        metavar="NAME[,NAME...]",
        action="extend",
        type=lambda text: text.split(","),
        help="which of the file's outputs to give, in this order: names, or positions from 0",
    )
    parser.add_argument(
        "--time-major",
        action="store_true",
        help="make a recurrent model of an ONNX file that is batch first, or gives only the last step",
    )
    parser.add_argument(
        "--not-state",
        metavar="NAME",
        action="append",
        default=[],
        help="an input of an ONNX file that looks like recurrent state and is an ordinary one",
    )
    parser.add_argument(
        "--matmul", choices=["float32"], help="compute a model that was saved with bfloat16 products in full"
    )


def load_model(arguments: argparse.Namespace) -> Model:
    return load(
        arguments.file,
        capability="forward",
        matmul=arguments.matmul,
        vec_normalize=arguments.vec_normalize,
        fast_tanh=arguments.fast_tanh,
        outputs=arguments.outputs[0] if len(arguments.outputs or ()) == 1 else arguments.outputs,
        time_major=arguments.time_major,
        not_state=arguments.not_state,
    )


@dataclass(frozen=True)
class Outcome:
    """A command's result, for people and for --json."""

    text: str
    fields: dict[str, Any]
    ok: bool = True


class UsageError(ArgumentError):
    """The arguments make no sense."""


class Parser(argparse.ArgumentParser):
    """Raises instead of exiting, so that usage errors can be JSON too."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **settings)
        # Suppressed, or a command's default would undo a --json given before the command.
        self.add_argument(
            "--json", action="store_true", default=argparse.SUPPRESS, help="print one JSON object instead"
        )

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")
