"""The arguments, result type and parser that all commands share."""

import argparse
import contextlib
import os
import stat
import tempfile
from dataclasses import dataclass
from typing import Any, NoReturn

from .._errors import ArgumentError, FileError
from .._formats.interchange import load
from .._model.model import Model
from ..flight import presets


def declare_model(parser: argparse.ArgumentParser, metavar: str = "FILE") -> None:
    parser.add_argument(
        "file",
        metavar=metavar,
        help="a saved model or agent, a training checkpoint, an ONNX file, or any other that hd.load reads",
    )
    statistics = parser.add_mutually_exclusive_group()
    statistics.add_argument(
        "--vec-normalize", metavar="PKL", help="for Stable-Baselines3: the file that VecNormalize.save wrote"
    )
    statistics.add_argument(
        "--no-vec-normalize",
        dest="vec_normalize",
        action="store_const",
        const=False,
        help="confirm that the policy was trained without VecNormalize",
    )
    parser.add_argument(
        "--fast-tanh",
        action=argparse.BooleanOptionalAction,
        help="for RLtools: whether the GRUs use the fast tanh, if the file does not show that",
    )
    parser.add_argument(
        "--outputs",
        metavar="NAME[,NAME...]",
        action="extend",
        type=lambda text: text.split(","),
        help="the outputs to keep, in this order, by name or by position from 0",
    )
    parser.add_argument(
        "--time-major",
        action="store_true",
        help="convert a recurrent network that is batch first, or that returns only the last step",
    )
    parser.add_argument(
        "--not-state",
        metavar="NAME",
        action="append",
        default=[],
        help="an input or attribute that looks like recurrent state but is not; may be repeated",
    )
    parser.add_argument(
        "--input-shape",
        metavar="N,N[,N...]",
        action="append",
        type=sizes,
        help="for TorchScript and .pt2: an input's shape, batch included, as in 1,3,64,64; once per input",
    )
    parser.add_argument(
        "--activation", metavar="NAME", help="for a checkpoint: the hidden layers' activation, such as elu"
    )
    parser.add_argument(
        "--output-activation",
        metavar="NAME",
        help="for a checkpoint: the last layer's activation, such as identity, or argmax if discrete",
    )
    parser.add_argument(
        "--config",
        metavar="FILE",
        help="for a checkpoint: the training run's configuration, if it is not saved beside it",
    )
    parser.add_argument(
        "--action-bounds",
        nargs=2,
        type=float,
        metavar=("LOW", "HIGH"),
        help="for a checkpoint: the bounds of the environment's action space",
    )
    parser.add_argument(
        "--matmul",
        choices=["float32"],
        help="use float32 matrix products for a model that was saved with bfloat16 ones",
    )


def sizes(text: str) -> list[int]:
    return [int(size) for size in text.split(",")]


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
        input_shape=arguments.input_shape,
        activation=arguments.activation,
        output_activation=arguments.output_activation,
        config=arguments.config,
        action_bounds=arguments.action_bounds,
    )


def declare_airframe(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("airframe", metavar="AIRFRAME", help=f"a TOML file, or a preset: {', '.join(presets())}")
    add("--seed", type=int, default=0, metavar="N", help="the random seed (default: 0)")
    add("--path", metavar="CSV", help="a trajectory to fly as well, with the columns t, x, y and z")


def check_writable(path: str) -> None:
    """Check that a file can be saved at this path, before starting work that takes long."""
    if not os.path.basename(path):
        raise FileError(f"cannot save {path!r}: expected a file's name")
    try:
        with contextlib.suppress(FileNotFoundError):
            if not stat.S_ISREG(os.stat(path).st_mode):
                raise FileError(f"cannot save {path}: it is not a regular file")
        # Saving creates a temporary file in the folder of the real file, after following links.
        for file in (path, os.path.realpath(path)):
            tempfile.TemporaryFile(dir=os.path.dirname(file) or ".").close()
    except FileNotFoundError:
        raise FileError(f"cannot save {path}: create its folder first") from None
    except OSError as error:
        raise FileError(f"cannot save {path}: {str(error.strerror).lower()}") from None


@dataclass(frozen=True)
class Outcome:
    """A command's result, as text and as the fields for --json."""

    text: str
    fields: dict[str, Any]
    ok: bool = True


class UsageError(ArgumentError):
    """The command's arguments are invalid."""


class Parser(argparse.ArgumentParser):
    """Raises instead of exiting, so that usage errors can be JSON too."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **settings)
        # No default, since a subcommand's default would override a --json given before the command.
        self.add_argument(
            "--json",
            action="store_true",
            default=argparse.SUPPRESS,
            help="print the result as one JSON object",
        )

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")
