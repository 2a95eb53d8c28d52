"""A step on a gradient that is not finite is refused by every optimizer on every set of kernels."""

import itertools
import os

import numpy as np
import pytest
from cpu_levels import SUPPORTED
from forking import isolated
from support import assert_all_same, assert_refused, copies, normal

import hyperdrone as hd
from hyperdrone import nn

OPTIMIZERS = [
    hd.optim.Adam,
    hd.optim.Adam.rltools,
    hd.optim.SGD,
    lambda model, **options: hd.optim.SGD(model, momentum=0.9, nesterov=True, **options),
]
# Clipping would turn an infinity into a number, or the whole gradient into NaN.
CLIPPING = [{}, {"clip_norm": 1.0}, {"clip_value": 1.0}]
# The first element, one in the last thread's share, and one in a vector's unfilled tail.
PLACES = [("0.weights", (0, 0)), ("0.weights", (-1, -1)), ("1.biases", (-1,))]


def check_refusals():
    assert hd.cpu_level() == os.environ["HYPERDRONE_CPU"]
    hd.set_num_threads(2)
    for dtype, make, clipping in itertools.product(("float32", "float64"), OPTIMIZERS, CLIPPING):
        models = [hd.Model(nn.Sequential(nn.Dense(521), nn.Dense(3)), (257,), dtype=dtype) for _ in range(2)]
        optimizers = [make(model, weight_decay=0.1, **clipping) for model in models]
        for model, optimizer in zip(models, optimizers, strict=True):
            model.backward(model.forward(normal(4, 257)))
            optimizer.step()
        model, before = models[0], copies(models[0].parameters)
        for (name, place), value in itertools.product(PLACES, (np.nan, np.inf, -np.inf)):
            model.gradients[name][place] = value
            assert_refused(optimizers[0].step, hd.NotFiniteError, [name])
            model.copy_gradient(models[1])
        assert_all_same(model.parameters, before)
        # The next step shows that the moments and the counts were kept too.
        for optimizer in optimizers:
            optimizer.step()
        assert model.abs_diff(models[1]) == 0 and (model.parameters["1.biases"] != before["1.biases"]).all()


@pytest.mark.parametrize("level", SUPPORTED)
def test_weights_and_moments_are_kept(level):
    isolated(check_refusals, HYPERDRONE_CPU=level)
