"""The exported activations that do without libm, against numpy's float64."""

import numpy as np
import pytest
from benchmarks.firmware.measure import CHIPS
from support import require_core

import hyperdrone as hd
from hyperdrone import nn
from hyperdrone._verify import run_export


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


FUNCTIONS = {
    "tanh": np.tanh,
    "sigmoid": sigmoid,
    "elu": lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
    "silu": lambda x: x * sigmoid(x),
    "softplus": lambda x: np.logaddexp(0, x),
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
}


@pytest.mark.parametrize("flags", [[], ["-ffast-math"]], ids=["strict", "fast-math"])
@pytest.mark.parametrize("core", ["host", "xtensa", "rv32imafc", "cortex-m4f"])
def test_they_keep_their_relative_accuracy_and_their_bounds(core, flags, tmp_path):
    require_core(core)
    sizes = np.concatenate(
        [np.linspace(0, 21, 8000), np.linspace(21, 79, 1000), np.geomspace(1e-30, 1e30, 1000)]
    )
    x = np.float32([sizes, -sizes]).reshape(-1, 500)
    model = hd.Model(nn.Parallel(*map(nn.Activation, FUNCTIONS)), (500,))
    hd.export_esp32(model, tmp_path, target=CHIPS.get(core, "generic"), quiet=True)
    result = run_export(tmp_path, x, core=core, flags=flags)
    assert result.self_test == 0 and not result.codes.any()
    outputs = dict(zip(FUNCTIONS, np.split(result.outputs, len(FUNCTIONS), axis=1), strict=True))
    for name, function in FUNCTIONS.items():
        np.testing.assert_allclose(
            outputs[name], function(x.astype(float)), rtol=4e-7, atol=2e-33, err_msg=name
        )
    if not flags:  # an approximate reciprocal may overshoot
        assert all(np.abs(outputs[name]).max() == 1 for name in ("tanh", "sigmoid"))
        assert outputs["elu"].min() == -1
