"""Imports the training frameworks that `make frameworks` installs, and writes checkpoints."""

import contextlib
import importlib
import io
import os
import sys
from unittest import mock

import numpy as np
import torch
import yaml
from support import ROOT, assert_refused, require

import hyperdrone as hd

OBSERVATIONS, ACTIONS, STEPS, BATCH = 7, 3, 6, 5


@contextlib.contextmanager
def framework(folder, package):
    """Several versions of one package can be imported, one at a time."""
    path = ROOT / ".tools" / "frameworks" / folder
    require(path.is_dir(), f"{folder} (`make frameworks`)")
    sys.path.insert(0, str(path))
    try:
        with (
            # PyTorch has dropped this compiler, which only made their modules faster.
            mock.patch.object(torch.jit, "script", lambda module: module, create=True),
            # They change these for the whole process.
            mock.patch.object(torch.distributions.Normal, "set_default_validate_args"),
            mock.patch.object(torch.distributions.Distribution, "_validate_args", False),
            mock.patch.dict(os.environ),
        ):
            yield lambda name: importlib.import_module(f"{package}.{name}")
    finally:
        sys.path.remove(str(path))
        for name in [name for name in sys.modules if name.partition(".")[0] == package]:
            del sys.modules[name]


def scramble(*modules):
    """Give every weight and statistic its own value, with one variance so small that epsilon matters."""
    generator = torch.Generator().manual_seed(0)
    for module in modules:
        for name, tensor in module.state_dict().items():
            if not tensor.is_floating_point() or "count" in name or "range_" in name:
                continue
            values = torch.randn(tensor.shape, generator=generator)
            if name.endswith(("_var", "_variance", "_std", "std_param")) or name == "std":
                values = values.abs() + 0.2
                values.view(-1)[0] = 1e-5 if "running" in name else 0.05
            elif name.endswith("_mean"):
                values.view(-1)[0] = 0
            tensor.copy_(values / tensor.shape[-1] ** 0.5 if "weight" in name else values)


def observations(size=OBSERVATIONS):
    """[time, batch, size], from tiny to far beyond the clips."""
    scales = np.geomspace(0.003, 20, BATCH)[:, None]
    return (np.random.default_rng(0).normal(size=(STEPS, BATCH, size)) * scales).astype(np.float32)


def assert_acts_alike(model, act, x=None):
    x = observations() if x is None else x
    with torch.no_grad():
        want = np.array([np.asarray(act(torch.tensor(step))).reshape(BATCH, -1) for step in x])
    assert np.ptp(want) > 0
    np.testing.assert_allclose(model(x), want, rtol=1e-5, atol=1e-5 * np.abs(want).max())


def write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.dump(value))
    return path


def saved(value, legacy=False):
    file = io.BytesIO()
    torch.save(value, file, _use_new_zipfile_serialization=not legacy)
    file.seek(0)
    return file


def refused(file, *words, **options):
    assert_refused(lambda: hd.load(file, **options), hd.FileError, ["cannot load", *words])


def tensors(path):
    """Read another author's file with torch's restricted loader."""
    scalar = (np.float64(0).__reduce__()[0], "numpy.core.multiarray.scalar")
    with torch.serialization.safe_globals([scalar, np.dtype, np.dtypes.Float32DType, np.dtypes.Float64DType]):
        return torch.load(path, map_location="cpu", weights_only=True)
