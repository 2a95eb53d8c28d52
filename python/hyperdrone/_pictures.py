"""Creates and saves matplotlib figures."""

import io
import os
from typing import Any

from ._bridge import Path, encode_path
from ._bridge.optional import need
from ._errors import ArgumentError
from ._formats.sink import write_file

_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")


def check_picture(path: Path) -> str:
    """Return the image format that a path's suffix names. Raise if it or matplotlib is unavailable."""
    encode_path(path)
    kind = os.path.splitext(os.fsdecode(path))[1][1:].lower()
    if kind not in _FORMATS:
        suffixes = ", ".join(f".{name}" for name in _FORMATS)
        raise ArgumentError(
            f"cannot tell a picture's format from {os.fsdecode(path)!r}: use one of {suffixes}"
        )
    need("matplotlib.figure", "to draw pictures")
    return kind


def new_figure(width: float, height: float) -> Any:
    # Without pyplot, which has global state and may want a display.
    module = need("matplotlib.figure", "to draw pictures")
    return module.Figure(figsize=(width, height), layout="constrained")


def save_figure(figure: Any, path: Path) -> None:
    picture = io.BytesIO()
    figure.savefig(picture, format=check_picture(path), dpi=110)
    write_file(path, picture.getvalue())
