"""Seeded random grouped and dilated convolutions, through C and ONNX, against PyTorch."""

import numpy as np
import onnx
import pytest
from cases import Case
from exported import Exported
from onnx_graphs import runtime
from reference import Reference
from support import assert_close, normal

import hyperdrone as hd
from hyperdrone import nn

INT16_TOLERANCE = 5e-3


def random_model(seed):
    """Four convolutions side by side, since compiling takes most of the time."""
    random, branches = np.random.default_rng(seed), []
    for groups in (1, 2, 3, 6):
        kernel, stride, dilation = random.integers(1, 4, (3, 2))
        padding = random.integers(0, 5, 2) + np.maximum(dilation * (kernel - 1) - 3, 0)
        settings = str(random.choice(["identity", "relu", "tanh"])), random.choice([None, "batch"])
        out = groups * random.choice([1, 2, 5, 13])
        conv = nn.Conv2d(out, kernel, stride, padding, *settings, groups=groups, dilation=dilation)
        branches.append(nn.Sequential(conv, nn.Flatten()))
    return Case(nn.Parallel(*branches), (5, 6, 6)).build()


@pytest.mark.parametrize("seed", range(6))
def test_c_matches_torch(seed, tmp_path):
    model, x = random_model(seed), normal(3, 5, 6, 6)
    expected = np.asarray(Reference(model)(x))
    policy = Exported(model, tmp_path / "float32", target="generic")
    assert policy.self_test() == 0
    assert_close(policy.episode(x), expected, "float32")
    calibration = normal(20, 5, 6, 6, seed=1)
    policy = Exported(model, tmp_path / "int16", target="generic", precision="int16", calibration=calibration)
    assert policy.self_test() == 0
    assert np.abs(policy.episode(x) - expected).max() <= INT16_TOLERANCE


@pytest.mark.parametrize("channels", [8, 19])
def test_wide_depthwise_c_matches_torch(channels, tmp_path):
    """Channels go eight at a time. The second's corners are all padding, and the third doubles them."""
    convolutions = (
        nn.Conv2d(channels, 3, 1, 1, groups=channels),
        nn.Conv2d(channels, (2, 3), (2, 1), 5, groups=channels, dilation=(1, 2)),
        nn.Conv2d(2 * channels, 3, 2, 1, groups=channels),
    )
    layers = nn.Parallel(*(nn.Sequential(conv, nn.Flatten()) for conv in convolutions))
    model, x = Case(layers, (5, 6, channels)).build(), normal(3, 5, 6, channels)
    policy = Exported(model, tmp_path, target="generic")
    assert_close(policy.episode(x), np.asarray(Reference(model)(x)), "float32")


def test_int16_gives_each_group_its_own_scales_and_centres(tmp_path):
    means, spreads = np.array([0, 0, 1000, 0, 0, -3]), np.array([1, 1e-3, 2, 500, 30, 0.1])
    model = hd.Model(nn.Conv2d(3, 2, groups=3, dilation=2), (4, 4, 6))
    weights = model.parameters["weights"]
    weights /= spreads.reshape(3, 1, 1, 2)
    model.parameters["biases"][...] = -(weights * means.reshape(3, 1, 1, 2)).sum((1, 2, 3))
    calibration, x = ((means + spreads * normal(20, 4, 4, 6, seed=seed)).astype("float32") for seed in (1, 2))
    policy = Exported(model, tmp_path, precision="int16", calibration=calibration)
    assert np.abs(policy.episode(x) - np.reshape(Reference(model)(x), (20, -1))).max() <= INT16_TOLERANCE


@pytest.mark.parametrize("seed", range(6))
def test_onnx_matches_torch_and_loads_back(seed, tmp_path):
    model, x, path = random_model(seed), normal(3, 5, 6, 6), tmp_path / "model.onnx"
    expected = Reference(model)(x)
    hd.export_onnx(model, path)
    assert_close(runtime(onnx.load(path))(x)[0], expected, "float32")
    assert_close(hd.load(path)(x), expected, "float32")
