"""`hyperdrone convert`."""

import argparse
import os

from .._formats.interchange import export_onnx, export_rltools
from .command import Outcome, UsageError, declare_model, load_model

SUMMARY = "write a model in another format"
DESCRIPTION = """\
Read a model in any supported format, and write it in the format of OUT's suffix:
.safetensors (hyperdrone's), .onnx, or RLtools' .tar and .h5. For C, see `export`."""
EXAMPLES = """\
examples:
  hyperdrone convert ppo.zip policy.onnx --vec-normalize vecnormalize.pkl
  hyperdrone convert tuned.safetensors policy.tar --name tuned    replaces PX4's RAPTOR policy"""

_FORMATS = {".safetensors": "safetensors", ".onnx": "onnx", ".tar": "tar", ".h5": "hdf5", ".hdf5": "hdf5"}


def declare(parser: argparse.ArgumentParser) -> None:
    declare_model(parser, "IN")
    parser.add_argument("out", metavar="OUT", help="the file to write")
    parser.add_argument(
        "--format",
        choices=dict.fromkeys(_FORMATS.values()),
        help="the format to write, whatever OUT's suffix",
    )
    parser.add_argument("--name", help='the name in an RLtools checkpoint (default "policy")')


def execute(arguments: argparse.Namespace) -> Outcome:
    out = arguments.out
    kind = arguments.format or _FORMATS.get(os.path.splitext(out)[1].lower())
    if kind is None:
        raise UsageError(f"cannot tell a format from {out!r}: use one of {', '.join(_FORMATS)}, or --format")
    if arguments.name is not None and kind not in ("tar", "hdf5"):
        raise UsageError(f"--name is for RLtools' formats, not {kind}")
    model = load_model(arguments)
    # Overwriting the source would lose what it holds besides the policy, such as a critic or an optimizer.
    for source in filter(None, (arguments.file, arguments.vec_normalize, arguments.config)):
        if os.path.exists(out) and os.path.samefile(source, out):
            raise UsageError(f"{out!r} is the file being read; choose another name")
    if kind == "safetensors":
        model.save(out)
    elif kind == "onnx":
        export_onnx(model, out)
    else:
        export_rltools(model, out, format=kind, name="policy" if arguments.name is None else arguments.name)
    return Outcome(f"Wrote {out} ({kind})", {"file": out, "format": kind})
