"""Comparisons, random data and subprocesses. No torch here, so that child processes start quickly."""

import os
import shutil
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import numpy as np
import pytest

import hyperdrone as hd
from hyperdrone._verify import CORES

HELPERS = Path(__file__).resolve().parent
TESTS = HELPERS.parent
ROOT = TESTS.parent

# Bounds on an error, relative to the tensor's largest entry. float64's holds absolutely as well.
TOLERANCE = {"float32": 5e-6, "float64": 1e-9}

BUILT_IN = {
    hd.ArgumentError: ValueError,
    hd.CallOrderError: RuntimeError,
    hd.CapabilityError: RuntimeError,
    hd.DeviceError: RuntimeError,
    hd.FileError: ValueError,
    hd.NotFiniteError: ValueError,
    hd.ShapeError: ValueError,
}


def assert_close(actual, expected, dtype, name="result", scale=None):
    """Compare with a float64 reference. One that is all zeros must be met exactly, unless given a scale."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, name
    scale = np.abs(expected).max(initial=0) if scale is None else scale
    bound = TOLERANCE[dtype] * (min(scale, 1) if dtype == "float64" else scale)
    error = np.abs(actual - expected).max(initial=0)
    assert error <= bound, f"{name}: error {error:.3g} at scale {scale:.3g}"


def assert_all_close(actual, expected, dtype):
    assert set(actual) == set(expected)
    for name in expected:
        assert_close(actual[name], expected[name], dtype, name)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def assert_all_same(actual, expected):
    assert set(actual) == set(expected)
    for name in expected:
        np.testing.assert_array_equal(actual[name], expected[name], err_msg=name, strict=True)


def normal(*shape, seed=0, dtype="float32"):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def copies(views):
    return {name: view.copy() for name, view in views.items()}


def address(array):
    return array.__array_interface__["data"][0]


def fit(model, optimizer, x, target, steps=1, **options):
    """Take steps on the mean squared error, and return the losses. The options are forward's."""
    losses = []
    for _ in range(steps):
        model.zero_gradient()
        loss, dy = hd.losses.mse(model.forward(x, **options), target)
        model.backward(dy)
        optimizer.step()
        losses.append(loss)
    return losses


def lets_others_run(call, attempts):
    """Say whether a thread that waits for the GIL gets it during one of so many calls."""
    start, turns = threading.Event(), []
    thread = threading.Thread(target=lambda: turns.append(start.wait()))
    thread.start()
    start.set()
    found = any((call(), turns)[1] for _ in range(attempts))
    thread.join()
    return found


def assert_refused(call, kind, words):
    with pytest.raises(kind) as caught:
        call()
    assert isinstance(caught.value, hd.Error) and isinstance(caught.value, BUILT_IN[kind])
    message = str(caught.value)
    assert all(word in message for word in words), message
    assert "\n" not in message


def require(present, what):
    """Skip on a developer's machine, but never let CI pass without the test."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing")


def require_core(core):
    missing = CORES[core].missing()
    require(not missing, f"{', '.join(missing)} (`{CORES[core].install}`)")


def tool(name):
    path = shutil.which(name)
    require(path, f"`{name}`")
    return path


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def child_environment(**environment):
    """Return an environment in which a new interpreter can import the helpers and the test modules."""
    folders = [str(folder) for folder in sorted(TESTS.iterdir()) if folder.is_dir()]
    path = os.pathsep.join(filter(None, [*folders, os.environ.get("PYTHONPATH")]))
    return os.environ | {"PYTHONPATH": path} | environment


def run_python(code, *arguments, **environment):
    """Return what code prints in a new interpreter."""
    return run(sys.executable, "-c", textwrap.dedent(code), *arguments, env=child_environment(**environment))
