"""What all commands share."""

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
        help="a model or a saved agent; also training checkpoints, ONNX and all else that hd.load reads",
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
        help="make a recurrent model of a graph that is batch first, or gives only the last step",
    )
    parser.add_argument(
        "--not-state",
        metavar="NAME",
        action="append",
        default=[],
        help="an input or an attribute of a graph that looks like recurrent state and is not",
    )
    parser.add_argument(
        "--input-shape",
        metavar="N,N[,N...]",
        action="append",
        type=sizes,
        help="of a TorchScript file's input, with its batch axis, such as 1,3,64,64; once for each input",
    )
    parser.add_argument(
        "--activation", metavar="NAME", help="of a training checkpoint's hidden layers, such as elu or tanh"
    )
    parser.add_argument(
        "--output-activation",
        metavar="NAME",
        help="of its last layer: identity, tanh and so on, or argmax for a discrete action",
    )
    parser.add_argument("--config", metavar="FILE", help="its run's configuration, if that is not beside it")
    parser.add_argument(
        "--action-bounds", nargs=2, type=float, metavar=("LOW", "HIGH"), help="its environment's action space"
    )
    parser.add_argument(
        "--matmul", choices=["float32"], help="compute a model that was saved with bfloat16 products in full"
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
    add("--seed", type=int, default=0, metavar="N", help="decides all that is random (default: 0)")
    add("--path", metavar="CSV", help="a path to follow as well: rows of t, x, y and z")


def check_writable(path: str) -> None:
    """Refuse, before long work, a path at which saving would fail."""
    if not os.path.basename(path):
        raise FileError(f"cannot save {path!r}: expected a file's name")
    try:
        with contextlib.suppress(FileNotFoundError):
            if not stat.S_ISREG(os.stat(path).st_mode):
                raise FileError(f"cannot save {path}: it is not a regular file")
        # A save writes a new file beside the one that any link leads to.
        for file in (path, os.path.realpath(path)):
            tempfile.TemporaryFile(dir=os.path.dirname(file) or ".").close()
    except FileNotFoundError:
        raise FileError(f"cannot save {path}: create its folder first") from None
    except OSError as error:
        raise FileError(f"cannot save {path}: {str(error.strerror).lower()}") from None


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
