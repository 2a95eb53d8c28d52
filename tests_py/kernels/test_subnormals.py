"""On x86, passes treat subnormal numbers as zeros, and leave the caller's floating-point mode alone."""

import platform

import numpy as np
import pytest

import hyperdrone as hd
from hyperdrone import nn

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 is slow on subnormals")


def subnormals(array):
    return (array != 0) & (np.abs(array) < np.finfo(array.dtype).tiny)


@pytest.fixture(autouse=True)
def callers_mode_is_kept(threads):
    yield
    assert (np.full(1, 1e-40, "float32") * np.float32(0.5)).view("int32")[0] == 35681


@pytest.mark.parametrize("rows", [2, 1024])
def test_subnormal_inputs_count_as_zeros(rows):
    model = hd.Model(nn.Dense(128), (128,))
    model.load_state_dict({"weights": np.full((128, 128), 1e10), "biases": np.zeros(128)})
    x = np.full((rows, 128), 1e-40, "float32")
    assert subnormals(x).all()
    assert not model(x).any() and not model.forward(x).any() and not model.backward_full(x).any()
    assert not hd.losses.mse(x * np.float32(100), 0 * x)[1].any()


def test_a_gradient_vanishes_without_becoming_subnormal():
    model = hd.Model(nn.GRU(16), (4,))
    dy = np.zeros_like(model.forward(np.ones((1000, 32, 4), "float32")))
    dy[-1] = 1
    dx = model.backward_full(dy)
    assert dx[-1].all() and not dx[0].any() and not subnormals(dx).any()


def test_momentum_dies_without_becoming_subnormal():
    model = hd.Model(nn.Dense(1), (1,))
    optimizer = hd.optim.SGD(model, lr=1, momentum=0.5)
    model.gradients["biases"][:] = 1.5e-38
    optimizer.step()
    model.zero_gradient()
    model.parameters["biases"][:] = 0
    optimizer.step()
    assert not model.parameters["biases"].any()


def test_a_refused_step_restores_the_mode():
    model = hd.Model(nn.Dense(1), (1,))
    model.gradients["biases"][:] = np.nan
    with pytest.raises(hd.NotFiniteError):
        hd.optim.Adam(model).step()
