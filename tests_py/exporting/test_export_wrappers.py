"""Frozen and Shared in the C export and on the command line."""

import numpy as np
import pytest
from cases import CASES
from exported import Exported
from reference import Reference
from support import assert_close, normal

import hyperdrone as hd
from hyperdrone import nn

WRAPPED = [name for name in CASES if name.startswith(("frozen", "shared"))]
DENSE = nn.Shared(nn.Dense(4, "tanh"), "dense")


@pytest.mark.parametrize("name", WRAPPED)
def test_int16_agrees_with_torch(name, tmp_path):
    model = CASES[name].build()
    x = tuple(normal(100, 1, *shape) for shape in model.input_shapes)
    policy = Exported(model, tmp_path, precision="int16", calibration=x, quiet=True)
    assert policy.self_test() == 0
    y, expected = policy.episode(np.hstack([part.reshape(100, -1) for part in x])), Reference(model)(x)
    assert np.abs(y - expected.reshape(100, -1)).max() < 5e-3 * max(1, np.abs(expected).max())


@pytest.mark.parametrize(
    "layers", [(nn.Frozen(nn.Standardize()), DENSE, DENSE), (DENSE, nn.Standardize(), DENSE)]
)
def test_folding_into_one_use_leaves_the_other(layers, tmp_path):
    model, x = hd.Model(nn.Sequential(*layers), (4,)), normal(10, 4)
    at = 1 - layers.index(DENSE)
    model.parameters[f"{at}.mean"] = [0.5, -0.5, 0.25, 0]
    model.parameters[f"{at}.precision"] = [2, 3, 0.5, 1]
    assert_close(Exported(model, tmp_path).episode(x), Reference(model)((x,)), "float32")
    assert (tmp_path / "src/policy.c").read_text().count("with standardize folded in") == 2


def test_shared_weights_take_flash_once(tmp_path):
    model = hd.Model(nn.Sequential(DENSE, DENSE, DENSE), (4,))
    report = hd.export_esp32(model, tmp_path, quiet=True)
    assert [layer.weight_bytes for layer in report.layers] == [4 * 20, 0, 0]
    assert report.multiply_adds == 3 * 16


@pytest.mark.parametrize("name", WRAPPED)
def test_the_commands(name, cli):
    model = CASES[name].build()
    model.save("model")
    fields = cli("inspect", "model")
    assert list(fields["parameters"]) == list(model.parameters)
    assert fields["parameter_count"] == sum(values.size for values in model.parameters.values())

    x = tuple(normal(100, *shape).astype(np.float32) for shape in model.input_shapes)
    np.savez("x.npz", *x)
    for options in ((), ("--precision", "int16", "--calibration", "x.npz")):
        cli("export", "model", "out", *options)
        cli("verify", "model", "out", "--inputs", "x.npz")
        cli("verify", "model", "out")
