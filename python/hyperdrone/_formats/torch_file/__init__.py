"""What the readers of torch's files share. None of it needs torch, or executes a pickle."""

from ..source import MAX_BYTES, Source
from .checks import naming_file
from .saved import is_legacy
from .zips import Zip


def kind(source: Source, container: str) -> str | None:
    """Return "torch.save", "torchscript" or "pt2" if torch wrote the file. `container` is its format."""
    if container != "zip":
        return "torch.save" if is_legacy(source.read(32)) else None
    with naming_file(source):
        members = Zip(source.stream, "the zip", MAX_BYTES).members
    # In a Stable-Baselines3 zip that is cut short, zipfile finds one of the torch files inside.
    if all(info.header_offset for info in members.values()) and members:
        raise source.error("the zip is truncated or damaged")
    # torch puts everything into one folder, which it names after the file.
    inner = {name.partition("/")[2] for name in members}
    if "archive_format" in inner or "serialized_exported_program.json" in inner | members.keys():
        return "pt2"
    if "data.pkl" not in inner:
        return None
    return "torchscript" if "constants.pkl" in inner else "torch.save"
