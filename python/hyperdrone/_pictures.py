"""Makes matplotlib's figures, and saves them."""

import io
import os
from typing import Any

from ._bridge import Path, encode_path
from ._bridge.optional import need
from ._errors import ArgumentError
from ._formats.sink import deliver

_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")


def check_picture(path: Path) -> str:
    """Return a picture's format, or refuse one that cannot be drawn."""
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
    deliver(path, picture.getvalue())
