"""A batch norm that no optimizer trains uses its running statistics, and keeps them."""

import copy

import numpy as np
import torch
from support import assert_all_same, assert_close, assert_refused, copies, normal

import hyperdrone as hd
from hyperdrone import nn
from hyperdrone.selectors import Any, Category, Only

X = 3 + 2 * normal(8, 4, dtype="float64")


def network():
    layers = nn.Sequential(nn.Tagged(nn.BatchNorm(), "body"), nn.Tagged(nn.Dense(2), "head"))
    return hd.Model(layers, (4,), dtype="float64")


def step(model, *optimizers):
    """Return whether the running statistics moved."""
    before = model.parameters["0.running_mean"].copy()
    model.zero_gradient()
    model.backward(model.forward(X))
    for optimizer in optimizers:
        optimizer.step()
    return not np.array_equal(model.parameters["0.running_mean"], before)


def test_fine_tuning_the_head_follows_pytorch_with_the_body_in_eval_mode():
    model = network()
    step(model)
    body, head = torch.nn.BatchNorm1d(4).double(), torch.nn.Linear(4, 2).double()
    body(torch.from_numpy(X))
    head.load_state_dict(
        {
            "weight": torch.tensor(model.parameters["1.weights"]),
            "bias": torch.tensor(model.parameters["1.biases"]),
        }
    )
    optimizer, peer = hd.optim.SGD(model, 0.01, update=Only("head")), torch.optim.SGD(head.parameters(), 0.01)
    for _ in range(3):
        assert not step(model, optimizer)
        peer.zero_grad()
        (head(body.eval()(torch.from_numpy(X))).square().sum() / 2).backward()
        peer.step()
    assert_close(model(X), head(body(torch.from_numpy(X))).detach(), "float64")


def test_it_thaws_and_freezes_with_the_selector():
    model = network()
    optimizer = hd.optim.Adam(model, update=Only("head"))
    assert not step(model, optimizer)
    assert not step(*copy.deepcopy((model, optimizer)))
    optimizer.update = None
    assert step(model, optimizer)
    optimizer.update = Any(Only("head"), Category("constant"))
    assert step(model, optimizer)


def test_a_new_optimizer_replaces_the_old_but_not_its_partner():
    model = network()
    assert step(model, hd.optim.Adam(model))
    assert not step(model, hd.optim.Adam(model, update=Only("head")))
    pair = hd.optim.Adam(model, update=Only("body")), hd.optim.SGD(model, update=Only("head"))
    assert step(model, *pair) and step(model, *pair)


def test_the_wrapper_freezes_it_without_any_optimizer_and_for_one_row():
    model = hd.Model(nn.Frozen(nn.BatchNorm()), (4,), dtype="float64")
    before = copies(model.parameters)
    assert_close(model.forward(X[:1]), X[:1] / np.sqrt(1 + 1e-5), "float64")
    assert_all_same(model.parameters, before)


def test_optimizers_that_disagree_are_refused_before_they_do_harm():
    model = network()
    before = copies(model.parameters)
    full, head = hd.optim.Adam(model), hd.optim.Adam(model, update=Only("head"))
    assert_refused(lambda: model.forward(X), hd.CallOrderError, ["layer 0", "freezes"])
    assert_all_same(model.parameters, before)
    del head
    assert step(model, full)
    assert not step(model, hd.optim.Adam(model, update=Only("head")))
    assert_refused(full.step, hd.CallOrderError, ["layer 0", "freezes"])
