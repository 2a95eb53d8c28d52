"""The wheel, built from the checkout and used far from it."""

import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from policies import EXAMPLE_TOLERANCE, RAPTOR, policy_path, read_example
from support import ROOT, run, tool

PIP = (sys.executable, "-m", "pip")
# numpy 1.26 has no wheels for later Pythons.
OLDEST_NUMPY = "1.26" if sys.version_info < (3, 13) else "2"

USE = """
import json, sys
import numpy as np
import hyperdrone as hd
model, example = hd.load(sys.argv[1]), np.load("example.npz")
x, y = example["x"], example["y"]
error = float(np.abs(model(x) - y).max())
before, dy = hd.losses.mse(model.forward(x), 0 * y)
model.backward(dy)
hd.optim.Adam(model, lr=1e-4).step()
after, _ = hd.losses.mse(model(x), 0 * y)
print(json.dumps([hd.__file__, np.__version__, error, before, after]))
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    tool("go"), tool("cc")
    folder = tmp_path_factory.mktemp("wheel")
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    (path,) = folder.glob("*.whl")
    return path


def test_the_wheel_is_typed_and_holds_one_abi3_extension(wheel):
    assert "-cp311-abi3-" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert "hyperdrone/py.typed" in names
    assert [name for name in names if ".so" in name] == ["hyperdrone/_core/_native.abi3.so"]
    assert all(name.startswith(("hyperdrone/", "hyperdrone-")) for name in names)


def test_the_extension_does_not_link_libpython(wheel, tmp_path):
    with zipfile.ZipFile(wheel) as archive:
        extension = archive.extract("hyperdrone/_core/_native.abi3.so", tmp_path)
    libraries = run(tool("readelf"), "--dynamic", extension)
    assert "libc." in libraries and "libpython" not in libraries


def test_the_installed_wheel_runs_and_trains_raptor_on_the_oldest_numpy(wheel, tmp_path):
    raptor, python = policy_path(RAPTOR), tmp_path / "venv" / "bin" / "python"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    run(*PIP, "--python", python, "install", "--no-compile", wheel, f"numpy=={OLDEST_NUMPY}.*")
    x, y = read_example(raptor)
    np.savez(tmp_path / "example.npz", x=x, y=y)
    file, version, error, before, after = json.loads(run(python, "-I", "-c", USE, raptor, cwd=tmp_path))
    assert file.startswith(str(tmp_path)) and version.startswith(OLDEST_NUMPY)
    assert error < EXAMPLE_TOLERANCE
    assert after < before


@pytest.mark.parametrize(("variable", "words"), [("PATH", "install Go"), ("CC", "C compiler")])
def test_a_missing_compiler_is_explained_in_one_line(variable, words, tmp_path):
    tool("go")
    command = [sys.executable, ROOT / "bindings" / "build_extension.py"]
    env = os.environ | {variable: str(tmp_path / "absent")}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode != 0
    (line,) = done.stderr.splitlines()
    assert words in line
