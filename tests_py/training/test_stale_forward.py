"""A backward pass goes through the forward pass that its caller ran, or is refused."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_all_same, assert_refused, assert_same, normal

import hyperdrone as hd
from hyperdrone import nn

FIRST_LAYERS = [
    (nn.Dense(3, "tanh"), [(4,)]),
    (nn.GRU(3), [(4,)]),
    (nn.Conv2d(2, 3), [(4, 4, 2)]),
    (nn.LayerNorm(), [(4,)]),
    (nn.Activation("silu"), [(4,)]),
    (nn.Multiply(), [(4,), (4,)]),
    (nn.DynamicConv2d(3), [(4, 4, 2), (2, 3, 3)]),
    (nn.DynamicConv2d(3, activation="tanh"), [(4, 4, 2), (2, 3, 3)]),
]


@pytest.mark.parametrize(("layer", "shapes"), FIRST_LAYERS)
def test_inputs_and_the_result_may_be_refilled(layer, shapes):
    model, untouched = hd.Model(layer, shapes), hd.Model(layer, shapes)
    x = tuple(normal(3, 2, *shape, seed=i) for i, shape in enumerate(shapes))
    expected = untouched.forward(tuple(part.copy() for part in x))
    for array in (*x, model.forward(x)):
        array.fill(np.nan)
    np.testing.assert_equal(model.backward_full(expected), untouched.backward_full(expected))
    assert_all_same(model.gradients, untouched.gradients)
    assert_same(model.output(), expected)
    assert not model.is_nan()


@pytest.mark.parametrize("view_first", [False, True])
def test_a_write_through_a_view_needs_a_new_forward(view_first):
    model, x = hd.Model(nn.MLP(2, (4,)), (3,)), normal(5, 3)
    view = model.parameters["1.weights"] if view_first else None
    y = model.forward(x)
    view = view if view_first else model.parameters["1.weights"]
    model.backward(y)
    view[0, 0] += 1e-6
    assert_refused(lambda: model.backward(y), hd.CallOrderError, ["parameters have changed"])
    model.backward(model.forward(x))


def test_a_thread_cannot_go_back_through_the_forward_that_replaced_its_own():
    model, x = hd.Model(nn.Sequential(nn.Dense(4), nn.SampleAndSquash()), (3,)), normal(5, 3)
    y = model.forward(x)
    with ThreadPoolExecutor(1) as other:
        other.submit(model.backward, y).result()  # It has no forward of its own yet.
        model.zero_gradient()
        theirs = other.submit(model.forward, 2 * x).result()
        for call in (
            lambda: model.backward(y),
            lambda: model.backward_input(y),
            model.output,
            model.log_prob,
        ):
            assert_refused(call, hd.CallOrderError, ["another thread"])
        assert model.gradient_norm() == 0
        assert_same(other.submit(model.output).result(), theirs)
    model.backward(model.forward(x))
