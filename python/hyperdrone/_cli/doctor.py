"""`hyperdrone doctor`."""

import argparse
import platform
from typing import Any

import numpy as np

from .. import __version__
from .._arrays.gpu import gpus
from .._bridge.cpu import cpu_level, get_num_threads
from .._errors import Error
from .._verify import CORES, Core
from .command import Outcome

SUMMARY = "show the version, the CPU's kernels, CUDA and the toolchains"
DESCRIPTION = """\
Show what this installation can do, and how to install the compilers and emulators
that `verify` needs. They are optional, so a missing one is not a failure."""
EXAMPLES = """\
examples:
  hyperdrone doctor
  hyperdrone doctor --json    for a bug report"""


def declare(parser: argparse.ArgumentParser) -> None:
    pass


def execute(arguments: argparse.Namespace) -> Outcome:
    fields: dict[str, Any] = {
        "version": __version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "platform": f"{platform.system()} {platform.machine()}",
        "cpu_level": cpu_level(),
        "threads": get_num_threads(),
        "cuda": _cuda(),
        "toolchains": {name: _toolchain(core) for name, core in CORES.items()},
    }
    lines = [
        "hyperdrone {version}, Python {python}, numpy {numpy}, {platform}".format(**fields),
        f"CPU kernels  {fields['cpu_level']}",
        f"Threads      {fields['threads']}",
        f"CUDA         {fields['cuda']['detail']}",
        "Toolchains for verify (the install commands are Debian's)",
    ]
    for name, found in fields["toolchains"].items():
        lines.append(f"  {name:<16} {'ready' if found['ready'] else 'missing':<8} {found['chips']}")
        if not found["ready"]:
            lines += [f"    needs {', '.join(found['missing'])}", f"    {found['install']}"]
    return Outcome("\n".join(lines), fields)


def _cuda() -> dict[str, object]:
    try:
        found = gpus()
    except Error as error:
        return {"available": False, "detail": f"no usable CUDA device: {error}", "gpus": []}
    lines = (f"{gpu['name']} {gpu['model']}, {gpu['memory_bytes'] / 2**30:.1f} GiB" for gpu in found)
    return {"available": True, "detail": "; ".join(lines), "gpus": found}


def _toolchain(core: Core) -> dict[str, object]:
    missing = core.missing()
    return {"ready": not missing, "chips": core.chips, "missing": missing, "install": core.install}
