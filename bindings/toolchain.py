"""Finds and runs the tools that the build needs, and says in one line which is missing."""

import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# Nothing looks up hosts or users, so those packages need no C.
TAGS = "netgo,osusergo"
# With pie, the generators and the shared library use the same compiled packages.
_GOFLAGS = f"-buildvcs=false -trimpath -buildmode=pie -tags={TAGS}"


class BuildError(Exception):
    """A failure that its one-line message explains without a traceback."""


def run(
    *command: str | Path, cwd: Path = ROOT, tools: Path | None = None, variables: dict[str, str] | None = None
) -> str:
    """Runs a build step, with the folder `tools` first on its PATH, and returns what it printed."""
    # The flags go in the environment so that they also reach the go commands that gopy runs.
    env = {**os.environ, **(variables or {}), "GOFLAGS": _GOFLAGS, "CGO_ENABLED": "1"}
    env["GOWORK"] = str(cwd / "go.work") if cwd != ROOT else "off"
    if tools is not None:
        env["PATH"] = f"{tools}{os.pathsep}{env.get('PATH', os.defpath)}"
    done = subprocess.run(command, cwd=cwd, env=env, stdout=subprocess.PIPE, text=True, errors="replace")
    if done.returncode != 0:
        sys.stderr.write(done.stdout)
        raise BuildError(f"`{Path(command[0]).name} {command[1]}` failed; its output is above")
    return done.stdout.strip()


def cuda_variables() -> dict[str, str]:
    """Returns the environment in which cgo needs no CUDA toolkit."""
    # The path is in the key of every cgo package, so one inside the checkout would defeat Go's cache.
    folder = Path(run("go", "env", "GOCACHE"), "hyperdrone")
    words = shlex.split(run("go", "run", "hyperdrone/rltools/cuda/flags", folder))
    return dict(word.split("=", 1) for word in words if word != "export")


def python_headers() -> Path:
    return Path(sysconfig.get_path("include"))


def numpy_headers() -> Path:
    import numpy  # Here, so that check() can report its absence.

    return Path(numpy.get_include())


def check() -> None:
    """Raises BuildError unless this machine can build the extension."""
    if os.name != "posix":
        raise BuildError("the extension builds on Linux and macOS only; on Windows, use WSL")
    _check_go()
    _check_c_compiler()
    _check_python()


def _go_version(text: str) -> tuple[int, ...]:
    found = re.search(r"\bgo ?(\d+(?:\.\d+)+)", text)
    return tuple(map(int, found[1].split("."))) if found else ()


def _check_go() -> None:
    needed = _go_version((ROOT / "go.mod").read_text(encoding="utf-8"))
    advice = f"install Go {'.'.join(map(str, needed))} or newer from https://go.dev/dl"
    if shutil.which("go") is None:
        raise BuildError(f"there is no `go` on PATH: {advice}")
    # Inside the module, a Go that may fetch a newer toolchain does so, and reports that one.
    done = subprocess.run(["go", "version"], cwd=ROOT, capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        raise BuildError(f"`go version` failed ({' '.join(done.stderr.split())}): {advice}")
    if _go_version(done.stdout) < needed:
        raise BuildError(f"{done.stdout.strip()} is too old: {advice}")


def _check_c_compiler() -> None:
    compiler = shlex.split(run("go", "env", "CC"))[0]
    if shutil.which(compiler) is None:
        raise BuildError(f"the C compiler `{compiler}` was not found: install gcc or clang, or set CC")


def _check_python() -> None:
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        raise BuildError("free-threaded Python cannot load abi3 extensions: use a Python with the GIL")
    if not (python_headers() / "Python.h").is_file():
        raise BuildError(f"there is no Python.h in {python_headers()}: install python3-dev or python3-devel")
    advice = "pip install 'numpy>=2' pybindgen==0.22.1"
    for module in ("numpy", "pybindgen"):
        if importlib.util.find_spec(module) is None:
            raise BuildError(f"{module} is not installed: {advice}")
    if not (numpy_headers() / "numpy" / "npy_2_compat.h").is_file():
        raise BuildError(f"an extension built against numpy 1 would not run on numpy 2: {advice}")
