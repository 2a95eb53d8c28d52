"""Trains, saves and exports with an installed hyperdrone, into the working folder. Needs only numpy."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np

import hyperdrone as hd
from hyperdrone import nn


def train(model: hd.Model, x: np.ndarray) -> None:
    target = np.tanh(x[..., :2])
    optimizer = hd.optim.Adam(model, lr=1e-2)
    before, _ = hd.losses.mse(model(x), target)
    for _ in range(200):
        model.zero_gradient()
        after, dy = hd.losses.mse(model.forward(x), target)
        model.backward(dy)
        optimizer.step()
    assert after < before / 20, f"the loss went from {before} to {after}"


def check_a_forked_child(model: hd.Model, x: np.ndarray) -> None:
    """The child loads the extension anew, so this depends on how it was linked."""
    expected = model(x)
    child = os.fork()
    if child == 0:
        os._exit(0 if np.array_equal(model(x), expected) else 1)
    assert os.waitpid(child, 0)[1] == 0


def main() -> None:
    assert Path(hd.__file__).is_relative_to(sys.prefix), f"{hd.__file__} is not the installed copy"
    x = np.random.default_rng(0).normal(size=(10, 16, 6)).astype(np.float32)
    model = hd.Model(nn.Sequential(nn.Dense(16, "relu"), nn.GRU(16), nn.Dense(2)), (6,), seed=0)
    train(model, x)
    model.save("policy.safetensors")
    assert np.array_equal(hd.load("policy.safetensors")(x), model(x))
    hd.export_esp32(model, "firmware", name="policy", quiet=True)
    assert "policy_step" in Path("firmware/src/policy.c").read_text(encoding="utf-8")
    subprocess.run([Path(sys.prefix, "bin", "hyperdrone"), "inspect", "policy.safetensors"], check=True)
    if sys.platform == "linux":
        check_a_forked_child(model, x)
    print(f"Python {platform.python_version()}, numpy {np.__version__}, kernels {hd.cpu_level()}")


if __name__ == "__main__":
    main()
