"""Writes the sdist to dist/, and beside it a wheel for this platform, built from the sdist and audited."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DIST = ROOT / "dist"

GLIBC = "2.17"  # manylinux2014. No numpy that we support has a wheel for an older one.
MACOS = "12.0"  # The oldest that Go runs on.


def run(tool: str, *arguments: str | Path, **variables: str) -> None:
    """Runs a tool of this environment, where auditwheel finds patchelf and build finds uv."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
    env = os.environ | {"PATH": path} | variables
    if subprocess.run([sys.executable, "-m", tool, *arguments], env=env).returncode:
        sys.exit(f"error: {tool} failed; its output is above")


def platform_variables() -> dict[str, str]:
    machine = platform.machine()
    if sys.platform == "darwin":
        # A universal Python would otherwise claim both processors for the wheel.
        return {"MACOSX_DEPLOYMENT_TARGET": MACOS, "_PYTHON_HOST_PLATFORM": f"macosx-{MACOS}-{machine}"}
    # zig links against any version of glibc. Debian's Python keeps its pyconfig.h among the system's headers.
    zig = metadata.distribution("ziglang").locate_file("ziglang/zig")
    return {"CC": f'"{zig}" cc -target {machine}-linux-gnu.{GLIBC} -idirafter /usr/include'}


def main() -> None:
    DIST.mkdir(exist_ok=True)
    for stale in (*DIST.glob("hyperdrone-*.whl"), *DIST.glob("hyperdrone-[0-9]*.tar.gz")):
        stale.unlink()
    with tempfile.TemporaryDirectory() as scratch:
        # setuptools stages an sdist inside its source, where linters and tests that are running would see it.
        source = Path(scratch, "source")
        outputs = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "_core")
        shutil.copytree(ROOT, source, symlinks=True, ignore=outputs)
        run("build", "--quiet", "--installer=uv", "--outdir", scratch, source, **platform_variables())
        (sdist,), (wheel,) = Path(scratch).glob("*.tar.gz"), Path(scratch).glob("*.whl")
        run("abi3audit", "--strict", "--summary", wheel)
        if sys.platform == "linux":
            tag = f"manylinux_{GLIBC.replace('.', '_')}_{platform.machine()}"
            run("auditwheel", "repair", "--plat", tag, "--only-plat", "--wheel-dir", DIST, wheel)
        else:
            shutil.copy(wheel, DIST)
        shutil.copy(sdist, DIST)


if __name__ == "__main__":
    main()
