"""Real RLtools checkpoints, and their examples as read without hyperdrone."""

import tarfile

import numpy as np
from support import ROOT, require

RAPTOR = "raptor_px4.tar"
POLICIES = [RAPTOR, "pendulum_ppo_standardize.tar"]
EXAMPLE_TOLERANCE = 1e-5


def policy_path(name):
    path = ROOT.parent / "shared" / "data" / name
    require(path.is_file(), f"../shared/data/{name}")
    return path


def read_example(path):
    """Return the input and the output, each [time, batch, features]."""
    with tarfile.open(path) as archive:
        return _tensor(archive, "example/input"), _tensor(archive, "example/output")


def _tensor(archive, name):
    meta = dict(line.split(": ") for line in archive.extractfile(f"{name}/meta").read().decode().splitlines())
    shape = [int(meta[f"dim_{i}"]) for i in range(int(meta["num_dims"]))]
    return np.frombuffer(archive.extractfile(f"{name}/data").read(), "<f4").reshape(shape)


def example_error(model, path):
    """Return the worst error on the example, run both whole and step by step."""
    x, y = read_example(path)
    state = model.initial_state(x.shape[1])
    results = np.array([model.evaluate(x), [model.evaluate_step(step, state) for step in x]])
    assert results.shape == (2, *y.shape)
    return np.abs(results - y).max()
