"""A float64 model is exported only if float32 can follow it."""

import numpy as np
import pytest
from exported import Exported
from support import assert_refused, normal

import hyperdrone as hd
from hyperdrone import nn

HEAD = nn.MLP(2, (8,), "tanh")


def standardize(mean, spread, *before):
    model = hd.Model(nn.Sequential(*before, nn.Standardize(), HEAD), (2,), dtype="float64")
    model.parameters[f"{len(before)}.mean"][1] = mean
    model.parameters[f"{len(before)}.precision"][1] = 1 / spread
    return model


def behind_flatten(mean, spread):
    return standardize(mean, spread, nn.Flatten())


def behind_dense(mean, spread):
    model = standardize(mean, spread, nn.Dense(2))
    model.parameters["0.weights"] = np.eye(2)
    model.parameters["0.biases"][:] = 0
    return model


def batch_norm(mean, spread):
    model = hd.Model(nn.Sequential(nn.BatchNorm(), HEAD), (2,), dtype="float64")
    model.parameters["0.running_mean"][1] = mean
    model.parameters["0.running_var"][1] = spread**2
    return model


def scale_shift(mean, spread):
    layer = nn.ScaleShift((1, 1 / spread), (0, -mean / spread))
    return hd.Model(nn.Sequential(layer, HEAD), (2,), dtype="float64")


def folded(mean, spread):
    model = hd.Model(HEAD, (2,), dtype="float64")
    model.parameters["0.weights"][:, 1] /= spread
    model.parameters["0.biases"] -= model.parameters["0.weights"][:, 1] * mean
    return model


MODELS = [standardize, behind_flatten, behind_dense, batch_norm, scale_shift, folded]


@pytest.mark.parametrize("build", MODELS)
@pytest.mark.parametrize("precision", ["float32", "int16"])
def test_utm_positions_are_refused(build, precision, tmp_path):
    x = normal(50, 2).astype(np.float64) * (1, 2) + (0, 5e6)
    options = {"precision": precision, "calibration": x if precision == "int16" else None}
    model = build(5e6, 2)
    assert np.abs(model(x.astype(np.float32)) - model(x)).max() > 1e-3
    assert_refused(
        lambda: hd.export_esp32(model, tmp_path, **options), hd.ArgumentError, ["origin", "float32"]
    )
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("build", MODELS)
@pytest.mark.parametrize(("mean", "spread"), [(0, 2), (101325, 100), (9.81, 0.05), (5e6, 1e5)])
def test_an_offset_that_float32_resolves_is_exported(build, mean, spread, tmp_path):
    model, x = build(mean, spread), normal(50, 2).astype(np.float64) * (1, spread) + (0, mean)
    assert np.abs(Exported(model, tmp_path).episode(x) - model(x)).max() < 1e-4


def test_an_offset_of_the_outputs_is_exported(tmp_path):
    model = hd.Model(nn.Sequential(HEAD, nn.ScaleShift(1e5, 1e6), nn.Clip(0, 2e6)), (2,), dtype="float64")
    x = normal(50, 2)
    np.testing.assert_allclose(Exported(model, tmp_path).episode(x), model(x), rtol=1e-6)
