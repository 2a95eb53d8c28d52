"""Copies the licence texts of what an extension bundles, from the versions that built it. See NOTICE.md."""

import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from toolchain import run

_LICENCE = re.compile(r"LICEN[CS]E|COPYING|NOTICE|PATENTS|AUTHORS|THIRD_PARTY_LICENSES")


def gather(extension: Path, target: Path) -> None:
    """Makes a folder under `target` for each work."""
    for name, folders in _works(extension):
        texts = next(filter(None, map(_texts, folders)), [])
        if not texts:
            # Some distributions move these files, which must not stop an install from source.
            print(f"warning: found no licence text for {name}: do not pass this wheel on", file=sys.stderr)
        for text in texts:
            copy = target / name / text.name
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(_read(text))


def _works(extension: Path) -> Iterator[tuple[str, list[Path]]]:
    """Yields each work's name, and the folders in which its texts may lie."""
    root = Path(run("go", "env", "GOROOT"))
    yield "go", [root, root.parent]  # Homebrew uses the second.
    linked = re.findall(r"^\tdep\t(\S+)\t(v\S+)", run("go", "version", "-m", extension), re.MULTILINE)
    for module, version in linked:
        yield module, [Path(run("go", "list", "-m", "-f", "{{.Dir}}", f"{module}@{version}"))]
    yield "python", [Path(sysconfig.get_path("stdlib"))]
    for package in ("numpy", "pybindgen"):
        records = [Path(file.locate()) for file in metadata.files(package) or [] if file.name == "METADATA"]
        yield package, [record.parent / place for record in records for place in ("licenses", ".")]
    compiler = Path(shutil.which(shlex.split(run("go", "env", "CC"))[0]) or "").resolve()
    if compiler.name == "zig":
        yield "zig", [compiler.parent]


def _texts(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if _LICENCE.match(path.name))


def _read(path: Path) -> bytes:
    """Returns a file's bytes, or those of a folder's files under their names."""
    if path.is_file():
        return path.read_bytes()
    return b"\n".join(f"==== {part.name}\n\n".encode() + _read(part) for part in sorted(path.iterdir()))
