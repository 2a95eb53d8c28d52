"""Each way to install, with pip, into a new environment far from the checkout."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from policies import EXAMPLE_TOLERANCE, RAPTOR, policy_path, read_example
from support import ROOT, TESTS, run, tool

SMOKE = ROOT / "tools" / "wheel" / "smoke.py"

# conda-forge's packages. docs/installing.md and the workflow name the same versions.
PYTHONS = {
    "3.11": ["python=3.11.0", "sysroot_linux-64=2.17"],
    "3.15": ["python=3.15.*=*_cp315"],  # The build with the GIL.
}
ENDS = [("3.11", "numpy==1.26.0"), ("3.15", "numpy")]

# Quick tests that need only numpy.
PORTABLE = ["errors", "layer_errors", "presentation", "selectors"]

EXAMPLE_ERROR = """
import sys, numpy as np, hyperdrone as hd
print(np.abs(hd.load(sys.argv[1])(np.load("x.npy")) - np.load("y.npy")).max())
"""


@pytest.fixture(autouse=True)
def far_away(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)


def conda_python(version):
    prefix = ROOT / ".tools" / f"python-{version}"
    if not (prefix / "bin" / "pip").exists():
        options = ("--yes", "--override-channels", "--channel", "conda-forge", "--prefix", prefix)
        run(tool("micromamba"), "create", *options, *PYTHONS[version], "pip")
    return prefix / "bin" / "python"


def install(base, *requirements, env=None):
    """Return the interpreter of a new environment."""
    python = Path("venv/bin/python").absolute()
    run(base, "-m", "venv", "--without-pip", "venv")
    # pip would otherwise reuse a wheel that it built from an earlier file of the same name.
    options = ("--no-compile", "--no-cache-dir")
    run(base, "-m", "pip", "--python", python, "install", *options, *requirements, env=env)
    return python


def train_fly_and_export(python, env=None):
    """Return the versions used."""
    printed = run(python, SMOKE, env=env)
    run(python, "-m", "hyperdrone", "verify", "policy.safetensors", "firmware")
    run(python, "-m", "hyperdrone", "train", "crazyflie", "flight.safetensors", env=env)
    run(python, "-m", "hyperdrone", "export", "flight.safetensors", "controller", env=env)
    run(python, "-m", "hyperdrone", "fly", "controller", "crazyflie")
    return printed.splitlines()[-1]


@pytest.mark.parametrize(("version", "numpy"), ENDS)
def test_the_wheel_needs_no_compiler(wheel, version, numpy):
    bare = os.environ | {"PATH": os.path.abspath("venv/bin")}
    python = install(conda_python(version), shutil.copy(wheel, "."), numpy, "pytest", env=bare)
    assert not any(shutil.which(name, path=bare["PATH"]) for name in ("go", "cc", "gcc", "clang"))
    versions = train_fly_and_export(python, bare)
    assert f"Python {version}." in versions and numpy.replace("==", " ") in versions
    # With no GPU, the CUDA device gets as far as looking for the driver.
    assert "no CUDA support" not in run(python, "-m", "hyperdrone", "doctor", env=bare)
    tests = [next(TESTS.glob(f"*/test_{name}.py")) for name in PORTABLE]
    run(python, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--basetemp=tests", *tests)


def test_the_wheel_runs_on_the_oldest_glibc(wheel):
    base, raptor = conda_python("3.11"), policy_path(RAPTOR)
    python = install(base, wheel, ENDS[0][1])
    # The environment gets a copy of Python that loads the old C library.
    (old,) = base.parents[1].glob("*/sysroot/lib64")
    python.unlink()
    shutil.copy(base, python)
    patchelf = Path(sys.executable).with_name("patchelf")
    run(patchelf, "--force-rpath", "--set-rpath", f"{old}:{base.parents[1] / 'lib'}", python)
    run(patchelf, "--set-interpreter", old / "ld-2.17.so", python)
    assert run(python, "-c", "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))") == "glibc 2.17\n"
    run(python, SMOKE)
    for name, array in zip("xy", read_example(raptor), strict=True):
        np.save(name, array)
    assert float(run(python, "-c", EXAMPLE_ERROR, raptor)) < EXAMPLE_TOLERANCE


def test_the_sdist_builds_on_the_newest_python(sdist):
    train_fly_and_export(install(conda_python(ENDS[-1][0]), os.path.abspath(shutil.copy(sdist, "."))))


def test_the_last_commit_installs_from_a_git_url():
    train_fly_and_export(install(sys.executable, f"git+{ROOT.as_uri()}"))
